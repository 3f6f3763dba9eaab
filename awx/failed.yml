---
- name: Fail the workflow
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Fail with the cause
      ansible.builtin.fail:
        msg: >-
          {{ muster_job.name | default('The job') }}:
          {{ _said | select | join(': ') or 'it did not succeed, or the step before this one was cancelled' }}
      vars:
        _said: ["{{ muster_job.cause.host | default('', true) }}", "{{ muster_job.cause.summary | default('') }}"]
