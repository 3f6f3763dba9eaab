---
- name: Set up the job's key
  muster.train.mpi_ssh:
    state: "{{ mpi_ssh_state or omit }}"
  register: mpi_ssh_result
