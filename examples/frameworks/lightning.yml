---
# In this folder: muster run -j lightning.yml -i INVENTORY --output-dir /shared/lightning
job_name: lightning
job_source: .
job_command: with_lightning.py
job_max_restarts: 3
job_done_file: "@{MUSTER_OUTPUT}/DONE"
job_stop_grace: 2m
