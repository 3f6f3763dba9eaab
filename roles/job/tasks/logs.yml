---
- name: Read the logs
  muster.train._flow:
    run: logs
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
