---
- name: Start the series on each host
  ansible.builtin.import_role:
    name: muster.train.job
    tasks_from: _launch
    rolespec_validate: false
  vars:
    _job_engine: trials
