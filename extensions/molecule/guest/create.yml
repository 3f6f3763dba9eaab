---
- name: Create the guest
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Build its image and boot it
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - -m
          - tests.guest.machine
          - up
          - --inventory={{ molecule_ephemeral_directory }}/inventory/guest.json
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
