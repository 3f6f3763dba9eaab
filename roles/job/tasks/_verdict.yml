---
- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
  vars:
    _job_steps: [_job_master, _job_workers, _job_followed, _job_confirmed]
    _job_expect: "{{ 'succeeded' if _job_master.wait | default(false) else 'started' }}"
