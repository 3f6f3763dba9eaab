---
- name: Choose the runs
  muster.train._flow:
    run: shuffle_plan
    engine: shuffle_bench
  run_once: true
  register: _shuffle_bench_runs

- name: Refuse
  ansible.builtin.include_role:
    name: muster.train.job
    tasks_from: _conclude
    rolespec_validate: false
  vars:
    _job_given_verdict: "{{ _shuffle_bench_runs }}"
  when: "'transports' not in _shuffle_bench_runs"

- name: Deploy the binder
  ansible.builtin.import_role:
    name: muster.train.binder
    rolespec_validate: false
  when: _shuffle_bench_runs.binder

- name: Make sure of the peer-memory module
  ansible.builtin.import_role:
    name: muster.train.efa_nv_peermem
    rolespec_validate: false

- name: Run each transport
  ansible.builtin.include_tasks: _run.yml
  loop: "{{ _shuffle_bench_runs.transports }}"
  loop_control:
    loop_var: _shuffle_bench_transport
    extended: true
