---
# Ten folds, three at a time, each on 32 nodes of four GPUs in an Apptainer image, eight hours an allocation.
#
#   ansible-playbook playbooks/folds.yml -i inventories/cluster -e @examples/jobs/folds-apptainer.yml
#
# Run it again to submit the folds that have failed or been stopped.
job_name: stoicheia
job_workdir: ~/stoicheia
job_setup: [source env.sh]  # exports STOICHEIA_DATA and SIF
job_runtime: apptainer
job_image: "@{SIF}"
job_command: -m train.train --config configs/pretrain/folds/fold_@{MUSTER_FOLD}.json
job_output_dir: "@{STOICHEIA_DATA}/runs/stoicheia_fold_@{MUSTER_FOLD}"
job_done_file: "@{MUSTER_OUTPUT}/done"
job_env:
  PYTHONPATH: "@{HOME}/stoicheia"
  PYTORCH_CUDA_ALLOC_CONF: expandable_segments:True
  OMP_NUM_THREADS: 16
  TOKENIZERS_PARALLELISM: "false"
  STOICHEIA_SHARDS: "@{MUSTER_DATA}"
torchrun_rendezvous: c10d

folds_list: 0-9
folds_parallel: 3
folds_require:
  - configs/pretrain/folds/fold_@{MUSTER_FOLD}.json
  - "@{MUSTER_DATA}/v1_punct/index.parquet"

stage_source: "@{STOICHEIA_DATA}/folds/fold_@{MUSTER_FOLD}/shards"
stage_dir: /tmp

sbatch_account: my-project
sbatch_partition: gpu
sbatch_nodes: 32
sbatch_gpus_per_node: 4
sbatch_cpus_per_task: 256
sbatch_time: "08:00:00"
sbatch_signal: USR1@3900  # a checkpoint can take an hour
sbatch_requeue: false  # a chain of dependent jobs
job_max_continuations: 5
sbatch_max_requeues: 5
