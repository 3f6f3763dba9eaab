---
- name: Measure the folders
  muster.train._flow:
    run: du
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
