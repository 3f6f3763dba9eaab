"""The memory of a node with eight ranks, as proportional set size, which divides a shared page among its users."""

from functools import partial
from typing import Any

from tools.bench.bench import Bench
from tools.bench.launchers import install_rank, marks
from tools.bench.table import Table, by_size
from tools.lab.waiting import until

_RANKS = 8
_SIZES = """for pid; do awk '/^Pss:/ { print $2 }' "/proc/$pid/smaps_rollup"; done"""
# The first text that a command line has names the process.
_PARTS = {
    "rank.py": "The ranks",
    "muster.train keeper": "Keeper and guardian",
    "muster.train guardian": "Keeper and guardian",
    "shim": "The shims",
    "warm": "The warm process and its parent",
}


def sizes(bench: Bench, **settings: Any) -> dict[str, float]:
    with bench.job(1, job_launcher="direct", job_procs_per_node=_RANKS, **settings) as job:
        job.launch([install_rank(job)]).succeeds()
        marks(job, "all-reduce-1", _RANKS)
        # The launch's own processes end a moment after it has returned.
        until(lambda: all(any(text in process.command for text in _PARTS) for process in job.processes()))
        parts = {
            process.pid: next(part for text, part in _PARTS.items() if text in process.command)
            for process in job.processes()
        }
        figures = dict.fromkeys(_PARTS.values(), 0.0)
        for part, kibibytes in zip(parts.values(), job.nodes[0].run(_SIZES, *map(str, parts)).split(), strict=True):
            figures[part] += int(kibibytes) * 1024 / 1e6
        total = sum(figures.values())
        return {**figures, "All our processes": total - figures["The ranks"], "The whole job": total}


def measure(bench: Bench) -> Table:
    contenders = {
        "`direct`": partial(sizes, bench),
        "With `job_preload`": partial(sizes, bench, job_preload=["torch"]),
    }
    return by_size("Proportional set size on a node of eight ranks, in MB", bench.compare(contenders))
