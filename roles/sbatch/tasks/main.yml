---
# A step that fails says why in its result, and the verdict at the end fails the play once.
- name: Submit
  muster.train.sbatch:
    folds: "{{ _sbatch_folds | default(false) }}"
  run_once: true
  register: _sbatch_submitted
  failed_when: false

- name: Follow the job
  muster.train.job_wait:
    name: "{{ _sbatch_submitted.name }}"
    follow: true
    launch: [_sbatch_submitted]
  run_once: true
  when:
    - not ansible_check_mode and _sbatch_submitted.wait | default(false)
    - _sbatch_submitted is changed or _sbatch_submitted.job.state != 'succeeded'
  register: _sbatch_followed
  failed_when: false

- name: Conclude
  ansible.builtin.import_role:
    name: muster.train.job
    tasks_from: _conclude
    rolespec_validate: false
  vars:
    _job_steps: [_sbatch_submitted, _sbatch_followed]
    _job_expect: "{{ 'succeeded' if _sbatch_submitted.wait | default(false) else 'started' }}"
