"""The report of a job with a log of 1 GB, against release 0.2.0."""

import tempfile
from functools import partial
from pathlib import Path

from tools import checkout
from tools.bench.bench import Bench, seconds
from tools.bench.table import Table, against_first
from tools.lab.job import Job
from tools.lab.lab import ROOT

_WRITE = """
import random, sys
with open(sys.argv[1], "w") as log:
    for first in range(0, 10**9, 10_000):
        steps = range(first, first + 10_000)
        log.writelines(f"iter {step}: loss {random.random():.4f}, time 21.34ms, mfu 31.22%\\n" for step in steps)
        if log.tell() >= 10**9:
            break
"""


def report(job: Job, collection: Path) -> float:
    job.controller.workdir = collection
    job.controller.hang_up()
    with tempfile.TemporaryDirectory() as folder:
        return seconds(lambda: job.play("report", report_file=f"{folder}/report.html").succeeds())


def measure(bench: Bench) -> Table:
    with tempfile.TemporaryDirectory() as folder, bench.job(1, job_launcher="direct", job_wait=True) as job:
        job.controller.workdir = checkout.release("0.2.0", Path(folder))  # both can read the older release's record
        job.launch("echo hello").succeeds()
        job.nodes[0].run('python3 -c "$1" "$2/rank-0.log"', _WRITE, job.folder(job.nodes[0]))
        ways = {"Release 0.2.0": Path(folder), "This work tree": ROOT}
        figures = bench.compare({name: partial(report, job, place) for name, place in ways.items()})
    return against_first("`report` on a log of 1 GB", "Seconds", figures)
