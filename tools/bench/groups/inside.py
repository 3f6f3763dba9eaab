"""A command on the four nodes of a running job, against Ansible's own way to run one."""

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


def _shell_module(job: Job) -> None:
    argv = ["ansible", "all", "-i", str(job.controller.inventory), "-m", "shell", "-a", "uname"]
    subprocess.run(
        argv, cwd=ROOT, env=job.controller.environment, stdin=subprocess.DEVNULL, capture_output=True, check=True
    )


def _after_new_logins(job: Job, action: Callable[[], object]) -> float:
    job.controller.hang_up()
    return seconds(action)


def measure(bench: Bench) -> Table:
    with tempfile.TemporaryDirectory() as folder, bench.job(job_launcher="direct") as job:
        muster = Command(checkout.install_command(Path(folder)), job.controller, {"job_name": job.name})
        job.launch("sleep infinity").succeeds()
        actions: dict[str, Callable[[], object]] = {
            "`ansible -m shell`": partial(_shell_module, job),
            "`muster exec`": lambda: muster("exec", "--", "uname").succeeds("node4 ---\nLinux"),
            "The playbook `exec`": lambda: job.play("exec", exec_command="uname").succeeds("Linux"),
        }
        figures = bench.compare({name: partial(_after_new_logins, job, action) for name, action in actions.items()})
    return against_first("A command inside a job on four nodes", "Seconds", figures)
