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

- name: Offer nodes to a job that runs
  muster.train.job_start:
    heal: "{{ _job_heal }}"
  when: inventory_hostname in _job_heal.offered | default([])
  register: _job_offered
  failed_when: false

# The new master is known only now, so run_once cannot pick it.
- name: Start the master
  muster.train.job_start:
    heal: "{{ _job_heal }}"
  when: inventory_hostname in (_job_heal.hosts | default([]))[:1]
  register: _job_master
  failed_when: false

- name: Start the workers
  muster.train.job_start:
    heal: "{{ _job_heal }}"
    master: "{{ hostvars[_job_heal.hosts[0]]._job_master }}"
  when: inventory_hostname in (_job_heal.hosts | default([]))[1:]
  register: _job_workers
  failed_when: false

- name: Follow the job
  muster.train.job_wait:
    until: &until "{{ 'ended' if _job_heal.wait else 'started' }}"
    follow: true
    launch: [_job_master, _job_workers]
  when: "'workers' in _job_master"
  register: _job_followed
  failed_when: false

- name: Ask the workers
  muster.train.job_wait:
    until: *until
  when: _job_workers is not skipped and hostvars[_job_heal.hosts[0]]._job_followed.has_job | default(false)
  register: _job_confirmed
  failed_when: false

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
  vars:
    _job_steps: [_job_seen, _job_heal, _job_fetched, _job_offered,
                 _job_master, _job_workers, _job_followed, _job_confirmed]
    _job_expect: "{{ ('succeeded' if _job_heal.wait else 'started') if _job_heal.hosts | default([]) else 'any' }}"
