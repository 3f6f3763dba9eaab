---
- name: Launch the job
  muster.train._flow:
    run: launch
    engine: "{{ _job_engine }}"
    default_name: "{{ _job_default_name | default(_job_engine) }}"
  run_once: true
  register: _job_verdict

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
