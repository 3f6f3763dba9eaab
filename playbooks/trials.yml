---
- name: Run scored benchmark trials
  hosts: "{{ query('muster.train.hosts', 'master', 'workers') }}"
  gather_facts: false
  tasks:
    - name: Launch
      ansible.builtin.import_role:
        name: muster.train.trials
        rolespec_validate: false  # The role's first step checks more, and costs no task of its own.
