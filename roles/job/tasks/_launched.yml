---
- name: Follow the job
  muster.train.job_wait:
    until: "{{ 'ended' if _job_plan.wait else 'started' }}"
    follow: true
    launch: [_job_plan, _job_master, _job_workers]
  run_once: true
  when: not ansible_check_mode and _job_master.started | default(_job_master is skipped and 'starts' in _job_plan)
  register: _job_followed
  failed_when: false

- name: Ask every node
  muster.train.job_wait:
    name: "{{ _job_checked.name }}"
    until: "{{ 'ended' if _job_plan.wait else 'started' }}"
    deadline: "{{ _job_followed.deadline | default(0) }}"
  when: _job_followed is not skipped and not _job_followed.running | default(false)
  register: _job_confirmed
  failed_when: false

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
  vars:
    _job_steps: [_job_checked, _job_plan, _job_master, _job_workers, _job_followed, _job_confirmed]
    _job_expect: "{{ 'succeeded' if _job_plan.wait | default(false) else 'started' }}"
