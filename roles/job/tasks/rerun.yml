---
- name: Rerun the launch
  muster.train._flow:
    run: rerun
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
