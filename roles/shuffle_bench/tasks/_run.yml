---
- name: Look for a run that is going on before {{ _shuffle_bench_transport }}
  muster.train.job_info:
    name: "{{ _shuffle_bench_runs.name }}"
  register: _shuffle_bench_before
  failed_when: false

# An untuned run undoes what an interrupted one left.
- name: Set the limits
  ansible.builtin.import_tasks: _tune.yml
  vars:
    _shuffle_bench_tuning_state: "{{ 'present' if _shuffle_bench_transport == 'tcp_tuned' else 'absent' }}"
  when: not _shuffle_bench_before.running | default(true)

- name: Note the limits in force
  ansible.builtin.set_fact:
    _shuffle_bench_limits: &tuning >-
      {{ _shuffle_bench_tuning if _shuffle_bench_as_root is skipped else _shuffle_bench_as_root }}

- name: Start the master, then the workers
  ansible.builtin.import_role:
    name: muster.train.job
    tasks_from: _launch
    rolespec_validate: false
  vars:
    _job_engine: shuffle_bench
    _job_ends: true

- name: Bring the earlier limits back
  when: _shuffle_bench_transport == 'tcp_tuned' and not _shuffle_bench_before.running | default(true)
  block:
    - name: Restore the limits
      ansible.builtin.import_tasks: _tune.yml
      vars:
        _shuffle_bench_tuning_state: absent

    - name: Note how that went
      ansible.builtin.set_fact:
        _shuffle_bench_restored: *tuning

- name: Compare
  muster.train.shuffle_compare:
    registered: [_job_master, _job_workers, _job_followed, _job_confirmed]
    transport: "{{ _shuffle_bench_transport }}"
    earlier: "{{ [] if ansible_loop.first else _shuffle_bench_compared.comparison }}"
    limits: _shuffle_bench_limits
    restored: "{{ '_shuffle_bench_restored' if _shuffle_bench_transport == 'tcp_tuned' else omit }}"
  run_once: true
  register: _shuffle_bench_compared

- name: Conclude
  ansible.builtin.import_role:
    name: muster.train.job
    tasks_from: _conclude
    rolespec_validate: false
  vars:
    _job_steps: [_job_master, _job_workers, _job_followed, _job_confirmed, _shuffle_bench_compared]
    _job_expect: succeeded
  when: ansible_loop.last or not _shuffle_bench_compared.succeeded
