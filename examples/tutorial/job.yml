---
job_source: .
job_command: train.py --out @{MUSTER_OUTPUT}
job_max_restarts: 3
