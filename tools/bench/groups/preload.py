"""From a rank's death to the next all-reduce, with warm ranks and under NVIDIA's ft_launcher."""

from functools import partial
from typing import Any

from tools.bench.bench import Bench, Contender
from tools.bench.death import kill_a_rank, recover
from tools.bench.ft_launcher import VERSION, ft_launcher
from tools.bench.launchers import Launcher, install_rank
from tools.bench.table import Table, against_first

_FIGURE = "death to all-reduce"


def peer(bench: Bench, launcher: Launcher) -> float:
    with bench.job() as job, launcher(job, [install_rank(job)]):
        return kill_a_rank(job)[_FIGURE]


def ours(bench: Bench, **settings: Any) -> float:
    return recover(bench, **settings)[_FIGURE]


def measure(bench: Bench) -> Table:
    contenders: dict[str, Contender] = {
        f"ft_launcher {VERSION}": partial(peer, bench, ft_launcher(bench.lab)),
        "torchrun": partial(ours, bench),
        "torchrun with `job_preload: [torch]`": partial(ours, bench, job_preload=["torch"]),
        "`direct`": partial(ours, bench, job_launcher="direct"),
        "`direct` with `job_preload: [torch]`": partial(ours, bench, job_launcher="direct", job_preload=["torch"]),
    }
    return against_first("A rank's death to the next all-reduce on four nodes", "Seconds", bench.compare(contenders))
