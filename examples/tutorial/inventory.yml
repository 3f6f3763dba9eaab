---
# Two nodes on this machine, with no SSH and no GPU. The first is the master.
all:
  hosts:
    local1:
    local2:
  vars:
    ansible_connection: local
    ansible_python_interpreter: python3
    job_gpus: none
