---
# Made by `make docs` from meta/variables.yml. Edit that file.
argument_specs:
  main:
    short_description: A key with which the master of one MPI job reaches its workers
    description:
      - >-
        For an C(mpirun) that is started by hand on the play's first host. The role C(muster.train.mpirun) needs none.
      - >-
        It follows C(job_name), C(job_network), C(job_state_dir), C(mpi_ssh_port) and C(mpi_ssh_authorized_keys).
      - >-
        C(mpi_ssh_result) has the C(agent) that takes the place of C(ssh), and the hosts' C(addresses).
    options:
      mpi_ssh_state:
        type: raw
        description: >-
          V(present), or V(absent) to remove the key. Default: V(present).
      mpi_ssh_lifetime:
        type: raw
        description: >-
          Seconds after which the workers refuse the key, should nothing remove it. A run in the second half renews it.
          Default: V(12h).
