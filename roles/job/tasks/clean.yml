---
- name: Remove the job
  when: >-
    [job_name | default(''), clean_state | default('', true), clean_older_than | default('')] | join | length > 0
    or not clean_pycache | default(false, true) | bool
  block:
    - name: Remove its records, logs and snapshot
      muster.train._flow:
        run: clean
      run_once: true
      register: _job_verdict

    - name: Conclude
      ansible.builtin.import_tasks: _conclude.yml

- name: Remove the bytecode folder
  muster.train.pycache:
    state: absent
    path: "{{ pycache_dir | default(omit, true) }}"
  when: clean_pycache | default(false, true) | bool
