---
# In this folder: muster run -j trainer.yml -i INVENTORY --output-dir /shared/trainer
job_name: trainer
job_source: .
job_command: with_trainer.py
job_max_restarts: 3
job_done_file: "@{MUSTER_OUTPUT}/DONE"
job_stop_grace: 2m
