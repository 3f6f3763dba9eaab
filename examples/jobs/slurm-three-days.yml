---
# Eight nodes of eight GPUs each, three days at a time, through a wrapper script that starts its own ranks.
#
#   ansible-playbook playbooks/slurm.yml -i inventories/cluster -e @examples/jobs/slurm-three-days.yml
#
# The wrapper runs once on each node, with MASTER_ADDR, MASTER_PORT, NUM_GPU, WORLD_SIZE and RANK. Five minutes before
# the limit the ranks below it get USR1, and then the job is requeued. To hunt a fault, at a great cost in speed:
#
#   -e job_env_profiles=debug,nccl_sockets
job_name: pretrain
job_workdir: ~/pretrain
job_command: scripts/pretrain.sh
job_launcher: node
job_log_dir: ~/pretrain/logs

sbatch_partition: learnfair
sbatch_nodes: 8
sbatch_gpus_per_node: 8
sbatch_cpus_per_task: 32
sbatch_exclusive: true
sbatch_time: "3-0"

# A node that causes two of these restarts is left out from then on, so only known bad ones need naming.
job_max_restarts: 5
sbatch_exclude: learnfair[021,025]
