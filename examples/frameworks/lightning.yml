---
# In this folder: muster run -j lightning.yml -i INVENTORY
job_name: lightning
job_source: .
job_command: >-
  with_lightning.py fit --trainer.default_root_dir @{MUSTER_OUTPUT} --trainer.num_nodes @{MUSTER_NODES}
  --trainer.max_epochs 5 --trainer.limit_train_batches 20 --trainer.callbacks TQDMProgressBar
job_resume_args: --ckpt_path @{MUSTER_CHECKPOINT}
job_max_restarts: 3
job_stall_timeout: 2h
