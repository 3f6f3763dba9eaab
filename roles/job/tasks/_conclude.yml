---
# A flow does not fail its own task, since Ansible would drop the result that it publishes for AWX.
- name: Conclude
  run_once: true
  vars:
    _job_concluded: "{{ _job_given_verdict | default(_job_verdict) }}"
  block:
    - name: Keep the result as job_result
      ansible.builtin.set_fact:
        job_result: "{{ _job_concluded.job }}"

    - name: Fail
      muster.train._flow:
        fail_with: "{{ _job_concluded.error }}"
      when: _job_concluded.error | length > 0

    # The task above rests on undocumented behaviour, and a release of Ansible without it must not turn the play green.
    - name: Fail for certain
      ansible.builtin.fail:
        msg: "{{ _job_concluded.error }}"
      when: _job_concluded.error | length > 0
