---
# cuDF's shuffle benchmark on GPU nodes with EFA: UCX's own choice against plain and tuned TCP, one rank for each GPU.
#
#   ansible-playbook playbooks/shuffle_bench.yml -i inventories/cluster -e @examples/jobs/shuffle-efa.yml
#
# The environment is ~/miniforge3/envs/cudf-polars on every node, with the benchmark and Open MPI in it.
job_name: shuffle
shuffle_conda_env: cudf-polars
shuffle_transports: [auto, tcp, tcp_tuned]
# The defaults: each rank shuffles 20 partitions of 1 GiB, ten times after three warm-ups. Lower -p for smaller GPUs.
shuffle_args: -w 3 -r 10 -g -s -x -n 268435456 -p 20 -o 8
job_result_file: build/shuffle.json
