---
- name: Make the bytecode folder
  hosts: master:workers
  gather_facts: false
  roles:
    - muster.train.pycache

- name: Launch a job that runs until it is stopped
  ansible.builtin.import_playbook: muster.train.fsdp
  vars:
    job_name: converged
    job_launcher: node
    job_command: [sleep, infinity]
