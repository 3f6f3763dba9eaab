"""From a node's death to the next all-reduce, on a spare and with no controller."""

import math
import time
from collections.abc import Callable
from functools import partial

from tools.bench.bench import Bench, Contender
from tools.bench.death import kill_a_rank
from tools.bench.ft_launcher import VERSION, ft_launcher
from tools.bench.launchers import install_rank, marks
from tools.bench.table import Table
from tools.lab.engine import LabError
from tools.lab.job import Job
from tools.lab.node import Node
from tools.lab.waiting import until

LEASE = 15
"""As long as ft_launcher waits for a node by default."""
_OURS = {"spares": 1, "job_self_heal": True, "job_lease": LEASE, "job_max_restarts": 1}


def _recovery(job: Job, fault: Callable[[Node], None], where: int) -> float:
    """Infinite if the job has not recovered after two minutes."""
    job.spares[0].write(f"{job.output_dir}/killed", "")
    fault(job.nodes[where])
    death = time.monotonic()
    try:
        return max(marks(job, "all-reduce-2")) - death
    except LabError:
        return math.inf


def ours(bench: Bench, fault: Callable[[Node], None], where: int) -> float:
    with bench.job(3, **_OURS) as job:
        job.launch([install_rank(job)]).succeeds()
        marks(job, "all-reduce-1")
        return _recovery(job, fault, where)


def restart(bench: Bench) -> float:
    with bench.job(3, **_OURS) as job:
        job.launch([install_rank(job)]).succeeds()
        return kill_a_rank(job)["death to all-reduce"]


def peer(bench: Bench, where: int) -> float:
    with bench.job(3, spares=1) as job:
        command, spare = [install_rank(job)], job.spares[0]
        with ft_launcher(bench.lab)(job, command):
            marks(job, "all-reduce-1")
            with ft_launcher(bench.lab, as_spare=True)(job, command):
                until(lambda: "attempts to join" in spare.read(f"{job.output_dir}/3.log"))
                return _recovery(job, Node.cut_power, where)


def measure(bench: Bench) -> Table:
    contenders: dict[str, Contender] = {
        "One restart, after a rank was killed": partial(restart, bench),
        "A worker loses power": partial(ours, bench, Node.cut_power, 2),
        "The master loses power": partial(ours, bench, Node.cut_power, 0),
        "The master goes down, and its connections are closed": partial(ours, bench, Node.stop, 0),
        f"ft_launcher {VERSION}, a worker loses power": partial(peer, bench, 2),
        f"ft_launcher {VERSION}, the master loses power": partial(peer, bench, 0),
    }
    title = f"A node's death to the next all-reduce: three nodes and a spare, torchrun, a lease of {LEASE} s"
    return Table(title, ("What", "Seconds"), [*bench.compare(contenders).items()])
