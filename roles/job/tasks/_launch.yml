---
- name: Leave out the hosts that are down
  ansible.builtin.include_tasks: _leave_out.yml
  when: job_nodes | default('', true) | string | length > 0

# A step that fails says why in its result, and the verdict at the end fails the play once.
- name: Start the master
  muster.train.job_start:
    <<: &job
      engine: "{{ _job_engine }}"
      default_name: "{{ _job_default_name | default(_job_engine) }}"
  run_once: true
  register: _job_master
  failed_when: false

- name: Start the workers
  muster.train.job_start:
    <<: *job
    master: "{{ _job_master }}"
  when: inventory_hostname in _job_master.workers | default([])
  register: _job_workers
  failed_when: false

- name: Follow the job
  muster.train.job_wait:
    until: &until "{{ 'ended' if _job_ends | default(_job_master.wait) else 'started' }}"
    follow: true
    launch: [_job_master, _job_workers]
  run_once: true
  when: "'workers' in _job_master"
  register: _job_followed
  failed_when: false

- name: Ask the workers how it ended
  muster.train.job_wait:
    name: "{{ _job_master.name }}"
    until: *until
    deadline: "{{ _job_followed.deadline }}"
  when:
    - _job_followed.has_job | default(false) and not _job_followed.running
    - ('workers' in _job_workers) or (_job_workers is skipped and 'cause' in _job_followed)
  vars:
    _job_shows_output: "{{ _job_followed._is_elsewhere | default(true) }}"
  register: _job_confirmed
  failed_when: false
