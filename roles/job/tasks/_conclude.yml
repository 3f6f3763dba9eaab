---
- name: Show the result
  muster.train.job_result:
    registered: "{{ _job_steps }}"
    expect: "{{ _job_expect }}"
  run_once: true
  register: _job_verdict

- name: Keep it as job_result
  ansible.builtin.set_fact:
    job_result: "{{ _job_verdict.job }}"
  run_once: true

- name: Fail
  muster.train._job_fail:
    msg: "{{ _job_verdict.error }}"
  run_once: true
  when: _job_verdict.error | length > 0

# The task above rests on undocumented behaviour, and a release of Ansible without it must not turn the play green.
- name: Fail for certain
  ansible.builtin.fail:
    msg: "{{ _job_verdict.error }}"
  run_once: true
  when: _job_verdict.error | length > 0
