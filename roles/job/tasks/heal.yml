---
- name: Ask every node
  muster.train.job_info:
  register: _job_seen
  failed_when: false

- name: Decide
  muster.train.job_heal:
    registered: [_job_seen]
  run_once: true
  register: _job_heal
  failed_when: false

- name: Fetch the snapshot for the spares
  muster.train.job_source:
  when: inventory_hostname == _job_heal.donor | default('')
  register: _job_fetched
  failed_when: false

- name: Check the nodes
  muster.train.job_check:
    heal: "{{ _job_heal }}"
  when: inventory_hostname in _job_heal.hosts | default([])
  register: _job_checked
  failed_when: false

- name: Plan the launch
  muster.train.job_plan:
    registered: [_job_heal, _job_checked]
  run_once: true
  when: _job_heal.hosts | default([]) | length > 0
  register: _job_plan
  failed_when: false

- name: Start the master
  muster.train.job_start:
    checked: "{{ _job_checked }}"
    plan: "{{ _job_plan }}"
  when: inventory_hostname == _job_plan.master | default('')
  register: _job_master
  failed_when: false

- name: Start the workers
  muster.train.job_start:
    checked: "{{ _job_checked }}"
    plan: "{{ _job_plan }}"
    master: "{{ hostvars[_job_plan.master]._job_master }}"
  when:
    - inventory_hostname in (_job_plan.hosts | default([]))[1:]
    - hostvars[_job_plan.master]._job_master.started | default(false)
  register: _job_workers
  failed_when: false

- name: Follow the job
  muster.train.job_wait:
    until: "{{ 'ended' if _job_plan.wait else 'started' }}"
    follow: true
    launch: [_job_plan, _job_master, _job_workers]
  when: not ansible_check_mode and _job_master.started | default(false)
  register: _job_followed
  failed_when: false

- name: Ask every member
  muster.train.job_wait:
    until: "{{ 'ended' if _job_plan.wait else 'started' }}"
  when:
    - inventory_hostname in _job_plan.hosts | default([])
    - hostvars[_job_plan.master]._job_followed is not skipped
  register: _job_confirmed
  failed_when: false

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
  vars:
    _job_steps: [_job_seen, _job_heal, _job_fetched, _job_checked, _job_plan, _job_master, _job_workers, _job_followed,
                 _job_confirmed]
    _job_expect: "{{ ('succeeded' if _job_plan.wait else 'started') if 'wait' in _job_plan else 'any' }}"
