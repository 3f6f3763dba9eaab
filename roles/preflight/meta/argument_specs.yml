---
# Made by `make docs` from meta/variables.yml. Edit that file.
argument_specs:
  main:
    short_description: Check the nodes of a job without changing them
    description:
      - >-
        Prints one table with the odd node marked, sets the fact C(job_result), and fails if there is a problem.
      - >-
        It looks at the nodes as a launch with the same C(job_) variables would meet them.
      - >-
        Every value may be given as text, which the role converts and checks. An empty one means the default.
    options:
      preflight_all_reduce:
        type: raw
        description: >-
          Also run a real all-reduce with the job's torch, and narrow a failure or slowness to a node. Default:
          V(false).
      preflight_all_reduce_mb:
        type: raw
        description: >-
          The size of the all-reduce in MiB. Default: V(256) on GPUs and V(16) without.
      preflight_all_reduce_timeout:
        type: raw
        description: >-
          Seconds for each round of the all-reduce. There are five rounds at most. Default: V(60).
      preflight_slow_percent:
        type: raw
        description: >-
          A group is slow below this percentage of the others' bandwidth; V(0) calls none slow. Default: V(50).
      preflight_connect_timeout:
        type: raw
        description: >-
          Seconds to wait for a connection between two nodes. Default: V(3).
      preflight_max_skew:
        type: raw
        description: >-
          Seconds by which a clock may differ without a warning. Default: V(1).
      preflight_ignore:
        type: raw
        description: >-
          Checks whose problems are only warnings, such as V(torch) or V(rdma). Default: none.
      job_force:
        type: raw
        description: >-
          GPUs in use are only a warning, and take part in the all-reduce. Default: V(false).
      job_result_file:
        type: raw
        description: >-
          A path on the controller, to which the result is written as JSON, also when the play fails.
