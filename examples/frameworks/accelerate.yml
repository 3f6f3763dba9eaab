---
# In this folder: muster run -j accelerate.yml -i INVENTORY
job_name: accelerate
job_source: .
job_command: with_accelerate.py --output_dir @{MUSTER_OUTPUT}
job_resume_args: --resume_from_checkpoint @{MUSTER_CHECKPOINT}
job_max_restarts: 3
job_stall_timeout: 2h
