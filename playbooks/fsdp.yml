---
- name: Launch a torchrun job
  hosts: "{{ query('muster.train.hosts', 'master', 'workers', 'spares', always=true) }}"
  gather_facts: false
  vars:
    _job_with_others: true  # The hosts after the gang are only asked whether the job already runs there.
  tasks:
    - name: Launch
      ansible.builtin.import_role:
        name: muster.train.torchrun
        rolespec_validate: false  # The role's first step checks more, and costs no task of its own.
