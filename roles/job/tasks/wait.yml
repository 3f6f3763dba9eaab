---
# Through the master alone, so that no host waits for a fork. If it cannot be reached, the next task takes over.
- name: Follow the job
  muster.train.job_wait:
    follow: true
  register: _job_followed
  failed_when: false

- name: Ask every node
  muster.train.job_wait:
    deadline: "{{ _job_followed.deadline | default(0) }}"
    launch: [_job_followed]
  vars:
    _job_shows_output: "{{ _job_followed._stands_by | default(false) }}"  # It may become the master.
  register: _job_seen
  failed_when: false

- name: Conclude
  ansible.builtin.import_tasks: _conclude.yml
  vars:
    _job_steps: [_job_seen]
    _job_expect: succeeded
