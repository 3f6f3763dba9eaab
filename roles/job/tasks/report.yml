---
- name: Sum up the records and logs
  muster.train.job_digest:
  register: _job_seen
  failed_when: false

- name: Write the report
  muster.train.job_report:
    registered: [_job_seen]
  run_once: true
  register: _job_report
  failed_when: false

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
  vars:
    _job_steps: [_job_seen, _job_report]
    _job_expect: any

- name: Put the report in the job's output folder
  ansible.builtin.copy:
    src: "{{ _job_report.path }}"
    dest: "{{ _job_report.host_path }}"
    mode: "0600"
  when: inventory_hostname == _job_report.host | default('') and not ansible_check_mode
