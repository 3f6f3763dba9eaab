---
- name: Copy the output
  muster.train._flow:
    run: fetch
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
