---
- name: Start the first host, then the others
  ansible.builtin.import_role:
    name: muster.train.job
    tasks_from: _launch
    rolespec_validate: false
  vars:
    _job_engine: trials

- name: See the series through
  block:
    - name: Give the verdict
      ansible.builtin.import_role:
        name: muster.train.job
        tasks_from: _verdict
        rolespec_validate: false
  always:
    - name: Fetch the logs
      muster.train.job_logs:
        name: "{{ _job_master.name }}"
      when: logs_dest | default('') | length > 0 and _job_followed.has_job | default(false) and _job_master.wait
