"""From the command to the first all-reduce."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tools import checkout
from tools.bench.bench import Bench
from tools.bench.deepspeed import VERSION, deepspeed
from tools.bench.launchers import BASELINE, Launcher, first_all_reduce, fsdp, parallel_ssh
from tools.bench.table import Table, against_first
from tools.lab.command import Command
from tools.lab.job import Job
from tools.lab.lab import ROOT


@contextmanager
def installed() -> Iterator[Launcher]:
    """The collection as ansible-galaxy builds and installs it, run with an empty ansible.cfg."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ansible.cfg").touch()
        variables = {"ANSIBLE_CONFIG": f"{folder}/ansible.cfg", "ANSIBLE_COLLECTIONS_PATH": folder}
        galaxy = [sys.executable, "-m", "ansible", "galaxy", "collection", "install", "--offline", str(ROOT)]
        environment = {**variables, "LC_ALL": "C.UTF-8"}
        subprocess.run(galaxy, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=True)

        @contextmanager
        def launch(job: Job, command: Sequence[str]) -> Iterator[None]:
            job.controller.environment.update(variables)
            play = job.start("muster.train.fsdp", job_command=command, **job.settings)
            try:
                yield
            finally:
                play.succeeds()

        yield launch


def by_command(folder: Path, *options: str) -> Launcher:
    @contextmanager
    def launch(job: Job, command: Sequence[str]) -> Iterator[None]:
        muster = Command(folder, job.controller, {"job_name": job.name, **job.settings})
        run = muster.start("run", "-d", *options, *command)
        try:
            yield
        finally:
            run.succeeds()

    return launch


def measure(bench: Bench) -> Table:
    with deepspeed(bench.lab) as with_pdsh, installed() as from_galaxy, tempfile.TemporaryDirectory() as folder:
        command = checkout.install_command(Path(folder))
        launchers = {
            BASELINE: parallel_ssh(bench),
            "parallel `ssh` with Python alone": parallel_ssh(bench, agent=False),
            f"DeepSpeed {VERSION} with pdsh": with_pdsh,
            "`fsdp` with torchrun": fsdp(),
            "`fsdp` with `job_launcher: direct`": fsdp(job_launcher="direct"),
            "`muster.train.fsdp` with torchrun, installed, default Ansible settings": from_galaxy,
            "`muster run -d` with torchrun": by_command(command),
            "`muster run -d --preload torch`": by_command(command, "--preload=torch"),
            "`muster run -d --launcher direct`": by_command(command, "--launcher=direct"),
        }
        figures = bench.compare({name: partial(first_all_reduce, bench, how) for name, how in launchers.items()})
    return against_first("Command to first all-reduce on four nodes", "Seconds", figures)
