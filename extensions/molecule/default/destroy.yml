---
- name: Destroy the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove the nodes
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tools.lab, down]
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
