---
- name: Check the nodes
  muster.train._flow:
    run: preflight
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
