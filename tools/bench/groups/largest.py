"""A job that heals itself, on up to the most nodes that a launch takes. A round takes minutes, so use REPEATS=1."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools import checkout
from tools.bench.bench import Bench, seconds
from tools.bench.groups.scale import PROGRAM, SETTINGS, SSH, await_ranks, cost, restart
from tools.bench.table import Table, by_size
from tools.lab.command import Command

SIZES = (256, 64)
_HEALS_ITSELF = {
    "job_name": "scale",
    "job_self_heal": True,
    "job_lease": 1200,
    "job_checkpoints": "none",
    **SETTINGS,
    **SSH,
}
"""A node waits long for its turn at a core, and must not be taken for dead meanwhile. Two cores also cannot carry 256
idle keepers that each look for checkpoints."""


def sample(bench: Bench, installed: Path, size: int) -> dict[str, float]:
    with bench.rack(size, spares=1) as (rack, controller):
        muster = Command(installed, controller, _HEALS_ITSELF)

        def command(*words: str) -> dict[str, float]:
            return cost(rack, controller, partial(muster.start, *words))

        def heal() -> dict[str, float]:
            rack.blades[2].stop()
            took = seconds(partial(await_ranks, rack, 3, size))
            rack.blades[2].restore()
            return {"s": took}

        steps: dict[str, Callable[[], dict[str, float]]] = {
            "`muster run -d`": partial(command, "run", "-d", "--", "sh", "-c", PROGRAM, "infinity"),
            "Restart": partial(restart, rack, size),
            "Heal": heal,
            "`muster status`": partial(command, "status"),
            "`muster stop`": partial(command, "stop"),
        }
        figures: dict[str, float] = {}
        for step, take in steps.items():
            figures |= {f"{step}, {name}": value for name, value in take().items()}
            print(f"{size} nodes: {step} took {figures[f'{step}, s']:.1f} s", file=sys.stderr)
        figures["Processes left"] = sum(len(blade.processes()) for blade in rack.blades)
    return figures


def measure(bench: Bench) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        installed = checkout.install_command(Path(folder))
        figures = bench.compare({f"{size} nodes": partial(sample, bench, installed, size) for size in SIZES})
    return by_size("A job that heals itself, on many nodes", figures)
