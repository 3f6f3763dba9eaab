---
- name: Create the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the nodes and add them to the inventory
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - -m
          - tools.lab
          - up
          - --inventory={{ molecule_ephemeral_directory }}/inventory/lab.yml
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
