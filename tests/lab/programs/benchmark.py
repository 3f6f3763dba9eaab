"""Usage: benchmark.py OUTCOME...  A trial without torch, whose log passes MLPerf's compliance check.

Trial N takes the Nth outcome: the seconds that its log claims, `crash`, `abort`, `hang`, or `wait` for a file `go`.
"""

import json
import os
import sys
import time
from pathlib import Path

outcome = sys.argv[int(os.environ["MUSTER_TRIAL"])]
clock = time.time_ns() // 10**6


def log(key, value=None, **metadata):
    event = {"namespace": "", "time_ms": clock, "event_type": "POINT_IN_TIME", "key": key, "value": value}
    print(f"0: :::MLLOG {json.dumps({**event, 'metadata': metadata})}")


for key, value in {"org": "lab", "platform": "node", "division": "open", "benchmark": "ssd"}.items():
    log(f"submission_{key}", value)
for key in ("train_samples", "eval_samples", "init_start", "init_stop", "run_start"):
    log(key, 1)
while outcome == "hang" or (outcome == "wait" and not Path("/results/go").exists()):
    time.sleep(0.1)
if outcome == "crash":
    sys.exit(3)
for key in ("epoch_start", "epoch_stop", "eval_start", "eval_stop"):
    log(key, epoch_num=1)
log("eval_accuracy", 0.5, epoch_num=1)
clock += 1000 if outcome.isalpha() else round(float(outcome) * 1000)
log("run_stop", status="aborted" if outcome == "abort" else "success")
