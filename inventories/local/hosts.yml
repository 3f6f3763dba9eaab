---
# Two nodes on this machine, with no SSH.
master:
  hosts:
    local1:
workers:
  hosts:
    local2:
all:
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    job_gpus: none  # Both would take the same GPUs, which NCCL refuses.
