---
# A step that fails says why in its result, and the verdict at the end fails the play once.
- name: Check the nodes for {{ _shuffle_bench_transport }}
  muster.train.job_check:
    engine: shuffle_bench
  register: _job_checked  # noqa: var-naming[no-role-prefix]
  failed_when: false

- name: Plan the launch
  muster.train.job_plan:
    registered: [_job_checked]
  run_once: true
  register: _job_plan  # noqa: var-naming[no-role-prefix]
  failed_when: false

# After the plan, which refuses while another run is going on. An untuned run undoes what an interrupted one left.
- name: Set the limits
  ansible.builtin.import_tasks: _tune.yml
  vars:
    _shuffle_bench_tuning_state: "{{ 'present' if _shuffle_bench_transport == 'tcp_tuned' else 'absent' }}"
  when: "'starts' in _job_plan"

- name: Note the limits in force
  ansible.builtin.set_fact:
    _shuffle_bench_limits: &tuning >-
      {{ _shuffle_bench_tuning if _shuffle_bench_as_root is skipped else _shuffle_bench_as_root }}

- name: Start the master
  muster.train.job_start:
    checked: "{{ _job_checked }}"
    plan: "{{ _job_plan }}"
  run_once: true
  when: _job_plan.starts | default(false)
  register: _job_master  # noqa: var-naming[no-role-prefix]
  failed_when: false

- name: Start the workers
  muster.train.job_start:
    checked: "{{ _job_checked }}"
    plan: "{{ _job_plan }}"
    master: "{{ _job_master }}"
  when: _job_master.started | default(false) and inventory_hostname != _job_plan.master
  register: _job_workers  # noqa: var-naming[no-role-prefix]
  failed_when: false

- name: Follow the run
  muster.train.job_wait:
    name: "{{ _job_checked.name }}"
    follow: true
    launch: [_job_plan, _job_master, _job_workers]
  run_once: true
  when: not ansible_check_mode and _job_master.started | default(_job_master is skipped and 'starts' in _job_plan)
  register: _job_followed  # noqa: var-naming[no-role-prefix]
  failed_when: false

- name: Ask every node
  muster.train.job_wait:
    name: "{{ _job_checked.name }}"
    deadline: "{{ _job_followed.deadline | default(0) }}"
  when: _job_followed is not skipped
  register: _job_confirmed  # noqa: var-naming[no-role-prefix]
  failed_when: false

- name: Bring the earlier limits back
  when: _shuffle_bench_transport == 'tcp_tuned' and 'starts' in _job_plan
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
    registered: [_job_checked, _job_plan, _job_master, _job_workers, _job_followed, _job_confirmed]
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
    _job_steps: [_job_checked, _job_plan, _job_master, _job_workers, _job_followed, _job_confirmed,
                 _shuffle_bench_compared]
    _job_expect: succeeded
  when: ansible_loop.last or not _shuffle_bench_compared.succeeded
