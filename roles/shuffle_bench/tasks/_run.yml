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
  muster.train._flow:
    run: shuffle_run
    engine: shuffle_bench
  run_once: true
  register: _shuffle_bench_run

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
  muster.train._flow:
    run: shuffle_compare
    default_name: shuffle_bench
    arguments:
      launch: "{{ _shuffle_bench_run.job.launch | default('') }}"
      transport: "{{ _shuffle_bench_transport }}"
      earlier: "{{ [] if ansible_loop.first else _shuffle_bench_compared.comparison | default([]) }}"
      is_last: "{{ ansible_loop.last }}"
  run_once: true
  when: "'launch' in _shuffle_bench_run.job and not ansible_check_mode"
  register: _shuffle_bench_compared

- name: Conclude
  ansible.builtin.import_role:
    name: muster.train.job
    tasks_from: _conclude
    rolespec_validate: false
  vars:
    _job_given_verdict: "{{ _shuffle_bench_run if _shuffle_bench_compared is skipped else _shuffle_bench_compared }}"
