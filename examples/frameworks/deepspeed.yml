---
# In this folder: muster run -j deepspeed.yml -i INVENTORY
job_name: deepspeed
job_source: .
# It needs no job_resume_args: DeepSpeed reads the file `latest` in the output folder.
job_command: with_deepspeed.py --output_dir @{MUSTER_OUTPUT}
job_max_restarts: 3
job_stall_timeout: 2h
