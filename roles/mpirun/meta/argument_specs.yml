---
# Made by `make docs` from meta/variables.yml. Edit that file.
argument_specs:
  main:
    short_description: Launch a detached, supervised Open MPI job
    description:
      - >-
        Checks the play's hosts, starts C(mpirun) on the first, and sets the fact C(job_result).
      - >-
        It takes the C(job_) variables of the role C(muster.train.torchrun), less C(job_launcher).
    options:
      job_command:
        type: raw
        description: >-
          What each rank runs, without C(mpirun) in front. Default: the bundled all-to-all, which needs mpi4py.
      mpirun_args:
        type: raw
        description: >-
          More options for C(mpirun). They replace the defaults C(--map-by slot) and C(--bind-to none) by naming them.
      mpi_ssh_port:
        type: raw
        description: >-
          The port at which the master reaches this host's sshd. Default: the one at which Ansible arrived.
      mpi_ssh_authorized_keys:
        type: raw
        description: >-
          The file in which this host admits the job's key. Default: V(~/.ssh/authorized_keys).
