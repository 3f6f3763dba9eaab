---
- name: Destroy the guest
  hosts: localhost
  gather_facts: false
  tasks:
    - name: End QEMU
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.guest.machine, down]
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
