---
# Made by `make docs` from meta/variables.yml. Edit that file.
argument_specs:
  main:
    short_description: Run the shuffle benchmark over each transport, and compare
    description:
      - >-
        Follows each run to its end, and sets the fact C(job_result), whose C(comparison) has a row for each.
      - >-
        It takes the variables of the roles C(muster.train.mpirun), C(muster.train.binder) and
        C(muster.train.efa_nv_peermem), and C(tcp_tuning_buffer_max) and C(tcp_tuning_sysctls).
    options:
      shuffle_conda_env:
        type: raw
        description: >-
          The conda environment with C(libcudf_streaming_bench_shuffle) and Open MPI: a prefix, or a name under
          C(~/miniforge3/envs). Default: none, and the bundled mpi4py shuffle runs.
      shuffle_transports:
        type: raw
        description: >-
          The runs, in order: V(auto), which is UCX's own choice, V(tcp) and V(tcp_tuned). Default: all three.
      shuffle_args:
        type: raw
        description: >-
          The benchmark's arguments. C(-C ucxx) is added unless they have C(-C). Default: C(-w 3 -r 10 -g -s -x -n
          268435456 -p 20 -o 8), and none for the bundled shuffle.
      shuffle_progress_mode:
        type: raw
        description: >-
          C(RAPIDSMPF_UCXX_PROGRESS_MODE). Default: V(thread-polling).
      shuffle_transport_env:
        type: raw
        description: >-
          Variables for one transport's run alone, as a mapping from the transport. They win over C(job_env).
      binder_enabled:
        type: raw
        description: >-
          Deploy the binder, and run each rank under it. Default: V(true).
