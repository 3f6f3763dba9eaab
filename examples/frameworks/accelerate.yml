---
# In this folder: muster run -j accelerate.yml -i INVENTORY --output-dir /shared/accelerate
job_name: accelerate
job_source: .
job_command: with_accelerate.py
job_max_restarts: 3
job_done_file: "@{MUSTER_OUTPUT}/DONE"
job_stop_grace: 2m
