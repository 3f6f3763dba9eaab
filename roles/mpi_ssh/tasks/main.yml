---
- name: Collect addresses and host keys
  muster.train.mpi_ssh:
    state: collected
  when: mpi_ssh_state != 'absent'
  register: _mpi_ssh_collected

- name: Set up the job's key
  muster.train.mpi_ssh:
    state: "{{ mpi_ssh_state or omit }}"
    registered: [_mpi_ssh_collected]
  register: mpi_ssh_result
