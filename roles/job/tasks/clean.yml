---
- name: Remove the job
  when: job_name | default('') | string | length > 0 or not clean_pycache | default(false, true) | bool
  block:
    - name: Ask every node
      muster.train.job_info:
      register: _job_seen
      failed_when: false

    - name: Conclude
      ansible.builtin.import_tasks: _conclude.yml
      vars:
        _job_steps: [_job_seen]
        _job_expect: removable

    - name: Remove its records, logs and snapshot
      muster.train.job_clean:
        keep_stop: "{{ 'unreachable' in job_result.nodes | map(attribute='state') }}"
      when: "'exists' in _job_seen"

- name: Remove the bytecode folder
  muster.train.pycache:
    state: absent
    path: "{{ pycache_dir | default(omit, true) }}"
  when: clean_pycache | default(false, true) | bool
