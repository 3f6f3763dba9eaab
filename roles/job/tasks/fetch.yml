---
- name: List the output
  muster.train._job_fetch:
    do: list
  register: _job_listed
  failed_when: false

- name: Compare the files that several nodes have
  muster.train._job_fetch:
    do: compare
    registered: [_job_listed]
  register: _job_compared
  failed_when: false

- name: Copy the files
  muster.train._job_fetch:
    do: copy
    registered: [_job_listed, _job_compared]
  register: _job_copied
  failed_when: false

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
  vars:
    _job_steps: [_job_listed, _job_compared, _job_copied]
    _job_expect: any
