"""`preflight` against a launch."""

from collections.abc import Callable
from functools import partial

from tools.bench.bench import Bench, seconds
from tools.bench.table import Table, against_first
from tools.lab.controller import Play
from tools.lab.job import Job


def on_idle_nodes(bench: Bench, play: Callable[[Job], Play]) -> float:
    with bench.job() as job:
        return seconds(lambda: play(job).succeeds())


def measure(bench: Bench) -> Table:
    plays: dict[str, Callable[[Job], Play]] = {
        "`fsdp` with torchrun": lambda job: job.launch("sleep infinity"),
        "`fsdp` with `job_launcher: direct`": lambda job: job.launch("sleep infinity", job_launcher="direct"),
        "`preflight`": lambda job: job.play("preflight"),
    }
    figures = bench.compare({name: partial(on_idle_nodes, bench, play) for name, play in plays.items()})
    return against_first("`preflight` beside a launch, on four nodes", "Seconds", figures)
