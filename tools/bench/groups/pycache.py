"""`import torch` in a rank, with a warm bytecode folder and with none."""

from functools import partial
from typing import Any

from tools.bench.bench import Bench
from tools.bench.launchers import install_rank, marks
from tools.bench.table import Table, against_first


def import_time(bench: Bench, **settings: Any) -> float:
    with bench.job(1, job_launcher="direct", **settings) as job:
        job.launch([install_rank(job)]).succeeds()
        return marks(job, "import")[0]


def measure(bench: Bench) -> Table:
    node = bench.lab.nodes()[0]
    folder = node.run("mktemp -d -p /var/tmp").strip()
    cached = partial(import_time, bench, pycache_enabled=True, pycache_dir=folder)
    try:
        cached()
        figures = bench.compare({"The venv's own bytecode": partial(import_time, bench), "A warm pycache": cached})
    finally:
        node.run('rm -r "$1"', folder)
    return against_first("`import torch` in a rank", "Seconds", figures)
