---
- name: Follow the job
  muster.train._flow:
    run: wait
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
