"""NVIDIA's ft_launcher, with its defaults, started by one `ssh` for each node."""

import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from tools.bench.launchers import PORT, Launcher, running
from tools.lab.engine import docker
from tools.lab.image import PYTHON, VENV
from tools.lab.job import Job
from tools.lab.lab import Lab

VERSION = "0.4.1"
MODULE = "nvidia_resiliency_ext.fault_tolerance.launcher"
# All that it needs but torch, which the nodes have.
_PACKAGES = (f"nvidia-resiliency-ext=={VERSION}", "defusedxml", "nvidia-ml-py", "packaging", "psutil", "pyyaml")
_HOME = f"/shared/ft-launcher-{VERSION}"


def _download(cache: Path) -> Path:
    folder = cache / f"ft-launcher-{VERSION}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", f"--target={scratch}/draft"]
            for_nodes = [f"--python-version={PYTHON.removeprefix('python')}", "--only-binary=:all:"]
            subprocess.run([*pip, *for_nodes, "--no-deps", *_PACKAGES], stdout=sys.stderr, check=True, umask=0o022)
            Path(scratch, "draft").rename(folder)
    return folder


def ft_launcher(lab: Lab, *, as_spare: bool = False) -> Launcher:
    """It may restart the ranks once. With `as_spare` it is started on the job's spares, and waits there."""
    first = lab.nodes()[0]
    if not first.exists(_HOME):
        docker("cp", _download(lab.cache), f"{first.container}:{_HOME}")
        first.run(f'chown -R root: "$1"; {VENV}/bin/python -m compileall -qq "$1" || true', _HOME, user="root")

    def words(job: Job, rank: int) -> list[str]:
        return [
            *("env", f"PYTHONPATH={_HOME}", f"{VENV}/bin/python", "-m", MODULE),
            *(f"--nnodes={len(job.nodes)}", "--nproc-per-node=1", "--max-restarts=1", "--ignore-missing-fault-tol-cfg"),
            *("--rdzv-backend=c10d", f"--rdzv-endpoint={job.nodes[0].address}:{PORT}", f"--rdzv-id={job.name}"),
            *(f"--rdzv-conf=is_host={int(rank == 0)}", f"--local-addr={(*job.nodes, *job.spares)[rank].address}"),
        ]

    def launch(job: Job, command: Sequence[str]) -> AbstractContextManager[None]:
        ssh = ["ssh", "-F", str(lab.ssh_config)]
        return running(
            *(
                [*ssh, node.name, f"{shlex.join([*words(job, rank), *command])} >{job.output_dir}/{rank}.log 2>&1"]
                for rank, node in (enumerate(job.spares, len(job.nodes)) if as_spare else enumerate(job.nodes))
            )
        )

    return launch
