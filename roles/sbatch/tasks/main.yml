---
- name: Submit the job
  ansible.builtin.import_role:
    name: muster.train.job
    tasks_from: _launch
    rolespec_validate: false
  vars:
    _job_engine: slurm
