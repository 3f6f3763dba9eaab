"""What a job's own processes cost while its ranks are quiet."""

import os
from functools import partial

from tools.bench.bench import Bench
from tools.bench.table import Table
from tools.lab.node import Node

_WINDOW = 20
_WATCH = """
ticks() { for pid; do sed 's/.*) //' "/proc/$pid/stat" | awk '{ print $12 + $13 }'; done; }
paste <(ticks "${@:2}") <(sleep "$1"; ticks "${@:2}") <(for pid in "${@:2}"; do ps -o rss= "$pid"; done)
"""


def watch(node: Node, pids: dict[str, int]) -> dict[str, float]:
    figures = {}
    lines = node.run(_WATCH, str(_WINDOW), *map(str, pids.values())).splitlines()
    for name, line in zip(pids, lines, strict=True):
        before, after, kibibytes = map(int, line.split())
        figures[f"{name}, resident MB"] = kibibytes * 1024 / 1e6
        figures[f"{name}, % of a core"] = 100 * (after - before) / os.sysconf("SC_CLK_TCK") / _WINDOW
    return figures


def idle(bench: Bench, node_rank: int) -> dict[str, float]:
    with bench.job(job_launcher="direct", job_stall_timeout=3600) as job:
        job.launch("sleep infinity").succeeds()
        node = job.nodes[node_rank]
        pids = {name: job.record(node)[name]["pid"] for name in ("keeper", "guardian")}
        (shim,) = (process.parent for process in job.processes(node) if process.command.endswith("sleep infinity"))
        return watch(node, {**pids, "shim": shim})


def measure(bench: Bench) -> Table:
    figures = bench.compare({"Master": partial(idle, bench, 0), "Worker": partial(idle, bench, 1)})
    return Table("Memory and processor time of an idle job on four nodes", ("What", "Figure"), list(figures.items()))
