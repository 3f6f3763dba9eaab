"""Killing a rank of a job that runs rank.py, and timing what follows."""

from typing import Any

from tools.bench.bench import Bench
from tools.bench.launchers import install_rank, marks
from tools.lab.job import Job

_KILL_AND_WAIT = """
import fcntl, os, sys, time
open(f"{sys.argv[2]}/killed", "w").close()
print(time.monotonic())
os.kill(int(sys.argv[1]), 9)
fcntl.flock(os.open(f"{sys.argv[2]}/alive-1", os.O_RDWR), fcntl.LOCK_EX)
print(time.monotonic())
"""


def kill_a_rank(job: Job) -> dict[str, float]:
    """The other ranks sit idle and would never notice, so the teardown is all the launcher's work."""
    marks(job, "all-reduce-1")
    node = job.nodes[-1]
    # A launcher has the program in its command line too, but after its own options.
    (victim,) = (each.pid for each in job.processes(node) if "rank.py" in each.command and " --" not in each.command)
    times = node.run('timeout 120 python3 -c "$@"', _KILL_AND_WAIT, str(victim), job.output_dir)
    death, gone = map(float, times.split())
    return {"death to teardown": gone - death, "death to all-reduce": max(marks(job, "all-reduce-2")) - death}


def recover(bench: Bench, **settings: Any) -> dict[str, float]:
    with bench.job(job_max_restarts=1, **settings) as job:
        job.launch([install_rank(job)]).succeeds()
        return kill_a_rank(job)
