---
- name: Write the report
  muster.train._flow:
    run: report
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
