"""The master's keeper with more members than any lab has nodes."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial

from tools.bench.bench import Bench
from tools.bench.table import Table, by_size
from tools.lab.lab import ROOT

SIZES = (64, 256, 1024)


def sample(size: int) -> dict[str, float]:
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "playbooks/collections")}
    with tempfile.TemporaryDirectory() as folder:
        argv = [sys.executable, "-m", "tools.bench.crowd", str(size), folder]
        figures: dict[str, float] = json.loads(subprocess.check_output(argv, cwd=ROOT, env=environment))
    return figures


def measure(bench: Bench) -> Table:
    figures = bench.compare({f"{size} members": partial(sample, size) for size in SIZES})
    return by_size("The master's keeper with simulated workers", figures)
