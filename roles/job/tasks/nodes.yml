---
- name: Ask every node
  muster.train._flow:
    run: nodes
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
