---
- name: Ask every node
  muster.train._job_stacks:
  register: _job_seen
  failed_when: false

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
  vars:
    _job_steps: [_job_seen]
    _job_expect: diagnosis
