"""From a rank's death to the gang's teardown, and to the next attempt's first all-reduce."""

from functools import partial

from tools.bench.bench import Bench, Contender
from tools.bench.launchers import BASELINE, first_all_reduce, install_rank, marks, parallel_ssh
from tools.bench.table import Table, against_first

_KILL_AND_WAIT = """
import fcntl, os, sys, time
print(time.monotonic())
os.kill(int(sys.argv[1]), 9)
fcntl.flock(os.open(sys.argv[2], os.O_RDWR), fcntl.LOCK_EX)
print(time.monotonic())
"""


def recover(bench: Bench, launcher: str) -> dict[str, float]:
    """The other ranks sit idle and would never notice, so the teardown is all the keepers' work."""
    with bench.job(job_launcher=launcher, job_max_restarts=1) as job:
        job.launch([install_rank(job)]).succeeds()
        marks(job, "all-reduce-1")
        node = job.nodes[-1]
        (victim,) = job.ranks(node, "rank.py")
        times = node.run('timeout 120 python3 -c "$@"', _KILL_AND_WAIT, str(victim), f"{job.output_dir}/alive-1")
        death, gone = map(float, times.split())
        return {"death to teardown": gone - death, "death to all-reduce": max(marks(job, "all-reduce-2")) - death}


def measure(bench: Bench) -> Table:
    contenders: dict[str, Contender] = {
        f"{BASELINE}: command to all-reduce": partial(first_all_reduce, bench, parallel_ssh(bench)),
        "torchrun": partial(recover, bench, "torchrun"),
        "`direct`": partial(recover, bench, "direct"),
    }
    return against_first("Recovery from a killed rank on four nodes", "Seconds", bench.compare(contenders))
