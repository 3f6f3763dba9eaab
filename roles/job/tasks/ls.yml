---
- name: List the files
  muster.train._flow:
    run: ls
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
