"""What a large, unchanged `job_source` adds to a relaunch."""

import random
import tempfile
from functools import partial
from pathlib import Path

from tools.bench.bench import Bench, seconds
from tools.bench.table import Table


def write_source(root: Path) -> None:
    content = random.Random(0)
    for package in range(100):
        (root / f"package{package}").mkdir()
        for module in range(100):
            (root / f"package{package}/module{module}.py").write_text(f"# {content.randbytes(1000).hex()}\n")


def relaunch(bench: Bench, source: str | None) -> float:
    with bench.job(job_launcher="direct", job_source=source) as job:
        job.launch("sleep infinity").succeeds()
        job.play("stop").succeeds()
        job.controller.hang_up()
        return seconds(lambda: job.launch("sleep infinity").succeeds())


def measure(bench: Bench) -> Table:
    with tempfile.TemporaryDirectory() as source:
        write_source(Path(source))
        figures = bench.compare(
            {"None": partial(relaunch, bench, None), "10,000 files of 2 kB": partial(relaunch, bench, source)}
        )
    rows = [(name, figure, f"{figure.median - figures['None'].median:+.2f}") for name, figure in figures.items()]
    return Table("Relaunch on four nodes, command to return", ("`job_source`", "Seconds", "Difference"), rows)
