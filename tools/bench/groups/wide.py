"""A launch on 64 nodes, against release 0.2.0."""

import tempfile
from functools import partial
from pathlib import Path

from tools import checkout
from tools.bench.bench import Bench, seconds
from tools.bench.groups.scale import SETTINGS, SSH
from tools.bench.table import Table, against_first
from tools.lab.command import Command

_NODES = 64


def launch(bench: Bench, installed: Path) -> float:
    with bench.rack(_NODES) as (_rack, controller):
        muster = Command(installed, controller, {"job_name": "wide", **SSH, **SETTINGS})
        return seconds(lambda: muster("run", "-d", "sleep", "infinity").succeeds())


def measure(bench: Bench) -> Table:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as files:
        old = checkout.release("0.2.0", Path(files))
        commands = {
            "Release 0.2.0": checkout.install_command(Path(scratch, "old"), source=old),
            "This work tree": checkout.install_command(Path(scratch, "new")),
        }
        figures = bench.compare({name: partial(launch, bench, installed) for name, installed in commands.items()})
    return against_first(f"`muster run -d` on {_NODES} nodes", "Seconds", figures)
