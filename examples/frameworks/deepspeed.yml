---
# In this folder: muster run -j deepspeed.yml -i INVENTORY --output-dir /shared/deepspeed
job_name: deepspeed
job_source: .
job_command: with_deepspeed.py
job_max_restarts: 3
job_done_file: "@{MUSTER_OUTPUT}/DONE"
job_stop_grace: 2m
