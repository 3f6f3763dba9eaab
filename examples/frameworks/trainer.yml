---
# In this folder: muster run -j trainer.yml -i INVENTORY
job_name: trainer
job_source: .
job_command: >-
  with_trainer.py --output_dir @{MUSTER_OUTPUT} --max_steps 100 --save_steps 20 --save_total_limit 2
  --logging_steps 10 --learning_rate 0.01
job_resume_args: --resume_from_checkpoint @{MUSTER_CHECKPOINT}
job_max_restarts: 3
job_stall_timeout: 2h
