"""`ps`, `status` and `stop` against the least that Ansible can do."""

import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools import checkout
from tools.bench.bench import Bench, seconds
from tools.bench.table import Table, against_first
from tools.lab.command import Command
from tools.lab.job import Job
from tools.lab.lab import ROOT


def ping(job: Job) -> None:
    argv = ["ansible", "all", "-i", str(job.controller.inventory), "-m", "ping"]
    subprocess.run(
        argv, cwd=ROOT, env=job.controller.environment, stdin=subprocess.DEVNULL, capture_output=True, check=True
    )


def on_a_running_job(bench: Bench, action: Callable[[Job], object]) -> float:
    with bench.job() as job:
        job.launch("sleep infinity").succeeds()
        job.controller.hang_up()
        return seconds(partial(action, job))


def measure(bench: Bench) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        installed = checkout.install_command(Path(folder))
        actions: dict[str, Callable[[Job], object]] = {
            "`ansible -m ping`": ping,
            "`muster ps`": lambda job: Command(installed, job.controller, {})("ps").succeeds(job.name),
            "`status`": Job.status,
            "`stop`": lambda job: job.play("stop").succeeds(),
        }
        figures = bench.compare({name: partial(on_a_running_job, bench, action) for name, action in actions.items()})
    return against_first("Managing a torchrun job on four nodes", "Seconds", figures)
