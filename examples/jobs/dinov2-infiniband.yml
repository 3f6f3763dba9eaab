---
# DINOv2 pre-training on five nodes of eight GPUs each, over InfiniBand, from a checkout that the nodes already have.
#
#   ansible-playbook playbooks/fsdp.yml -i inventories/cluster -e @examples/jobs/dinov2-infiniband.yml
#
# The nodes are the inventory's master and its four workers. Set infiniband_adapter and infiniband_interface there,
# by host: a value in this file would beat them all. To try more arguments on top of this file:
#
#   -e '{"job_args": ["optim.epochs=10"]}'
job_name: dinov2
job_workdir: ~/openpath
job_venv: ~/openpath/venv
job_output_dir: /shared/runs/dinov2
job_command:
  - OpenPath/dinov2/train/train.py
  - --config-file
  - /shared/configs/dinov2.yaml
  - --output-dir
  - "@{MUSTER_OUTPUT}"
job_procs_per_node: 8
job_env_profiles: [infiniband]
job_env:
  PYTHONPATH: "@{HOME}/openpath/OpenPath"
  WANDB_MODE: disabled
torchrun_rendezvous: c10d
torchrun_rendezvous_id: dinov2
pycache_enabled: true

# Start again after a crash or a hang, but not after the loss has diverged.
job_max_restarts: 40
job_fatal_patterns: [NaN detected]
job_stall_timeout: 1800
