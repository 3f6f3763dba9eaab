---
- name: Ask where the ranks are
  muster.train._flow:
    run: diagnose
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
