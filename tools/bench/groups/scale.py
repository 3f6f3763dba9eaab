"""A light job on more and more nodes."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tools import checkout
from tools.bench.bench import Bench, seconds
from tools.bench.table import Table, by_size
from tools.lab.command import Command
from tools.lab.controller import Controller, Play
from tools.lab.job import STATE
from tools.lab.rack import COMMON, Rack
from tools.lab.waiting import until

SIZES = (4, 16, 64)
PROGRAM = f'echo $$ >{COMMON}/$MUSTER_ATTEMPT-$RANK; exec sleep "$0"'
# The nodes queue for one machine's cores, which those of a cluster do not.
SETTINGS = {"job_launcher": "direct", "job_max_restarts": 1, "job_start_timeout": 900}
SSH = {"ansible_timeout": 300, "ansible_ssh_extra_args": "-o ServerAliveInterval=60"}


def cost(rack: Rack, controller: Controller, start: Callable[[], Play]) -> dict[str, float]:
    controller.hang_up()
    before = [blade.sessions() for blade in rack.blades]
    worked = sum(blade.processor_seconds() for blade in rack.blades)
    play = start()
    usage = play.usage()
    play.succeeds()
    worked = sum(blade.processor_seconds() for blade in rack.blades) - worked
    trips = [blade.sessions() - earlier for blade, earlier in zip(rack.blades, before, strict=True)]
    return {
        "s": usage.seconds,
        "controller's processor s": usage.processor_seconds,
        "controller's MB": usage.megabytes,
        "processor s a node": worked / len(rack.blades),
        "round trips to the master": trips[0],
        "round trips to a worker": max(trips[1:]),
    }


def await_ranks(rack: Rack, attempt: int, count: int) -> None:
    until(lambda: int(rack.run(f"ls {COMMON} | grep -c ^{attempt}- || true")) == count, 900)


def restart(rack: Rack, count: int) -> dict[str, float]:
    await_ranks(rack, 1, count)
    rack.blades[1].run(f"kill -s KILL $(<{COMMON}/1-1)")
    figures = {"s": seconds(partial(await_ranks, rack, 2, count))}
    for name, blade in (("master's", rack.blades[0]), ("a worker's", rack.blades[1])):
        keeper = blade.run(f"grep -A1 '\"keeper\"' {blade.home}/{STATE}/jobs/scale/*/claim.json").split()[-1].strip(",")
        figures[f"{name} keeper, MB"] = int(blade.run(f"grep VmHWM /proc/{keeper}/status").split()[1]) * 1024 / 1e6
    return figures


def sample(bench: Bench, installed: Path, size: int) -> dict[str, float]:
    with bench.rack(size) as (rack, controller):

        def play(playbook: str, **variables: Any) -> dict[str, float]:
            given = {"job_name": "scale", **SSH, **variables}
            return cost(rack, controller, partial(controller.start, playbook, (), given))

        muster = Command(installed, controller, {"job_name": "by-command", **SSH, **SETTINGS})
        steps = {
            "`fsdp`": play("fsdp", job_command=["sh", "-c", PROGRAM, "infinity"], **SETTINGS),
            "Restart": restart(rack, size),
            "`status`": play("status"),
            "`stop`": play("stop"),
            "`fsdp` with `job_wait`": play("fsdp", job_command=["sleep", "1"], job_wait=True, **SETTINGS),
            "`muster run -d`": cost(rack, controller, partial(muster.start, "run", "-d", "sleep", "infinity")),
        }
    return {f"{step}, {name}": value for step, figures in steps.items() for name, value in figures.items()}


def measure(bench: Bench) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        installed = checkout.install_command(Path(folder))
        figures = bench.compare({f"{size} nodes": partial(sample, bench, installed, size) for size in SIZES})
    return by_size("A light job on many nodes", figures)
