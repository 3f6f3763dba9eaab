---
- name: Run the command
  muster.train._flow:
    run: exec
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
