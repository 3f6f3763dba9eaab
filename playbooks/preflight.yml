---
- name: Check the nodes without changing them
  hosts: "{{ query('muster.train.hosts', 'master', 'workers') }}"
  gather_facts: false
  tasks:
    - name: Check the nodes
      ansible.builtin.import_role:
        name: muster.train.preflight
        rolespec_validate: false
