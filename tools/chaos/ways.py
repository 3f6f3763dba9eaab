"""What each way to run a job needs: its playbook, its variables, and what a blade starts when it boots."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tools.chaos.seeds import NODES, Way
from tools.lab import dockerd, slurm
from tools.lab.apptainer import ensure_apptainer
from tools.lab.image import VENV
from tools.lab.lab import Lab
from tools.lab.rack import Blade, tmpfs

_DIRECT = {"job_launcher": "direct"}
_OWN_RUN = f"{tmpfs('/run')} && mkdir /run/sshd"


@dataclass(frozen=True)
class Setup:
    settings: dict[str, Any] = field(default_factory=dict)
    playbook: str = "fsdp"
    at_boot: Callable[[Blade], str] = lambda _blade: ""


def set_up(way: Way, lab: Lab) -> Setup:
    """Installs what the way needs in the lab, so call it from one thread."""
    if way is Way.APPTAINER:
        return Setup({**_DIRECT, **ensure_apptainer(lab).settings})
    if way is Way.DOCKER:
        docker = dockerd.start_engines(lab.nodes()[:1])
        boot = f"""{_OWN_RUN} && {tmpfs("/var/lib/docker")}
            {dockerd.START}
            timeout 120 sh -c 'until docker load --input {docker.archive}; do sleep 0.3; done'"""
        # The checker finds a rank by the pid that it has noted.
        return Setup({**_DIRECT, **docker.settings, "job_runtime_args": ["--pid=host"]}, at_boot=lambda _blade: boot)
    return {
        Way.DIRECT: Setup(_DIRECT),
        Way.TORCHRUN: Setup({"job_venv": VENV, "job_start_timeout": 400}),
        Way.PRELOAD: Setup({**_DIRECT, "job_preload": ["decimal"]}),
        Way.QUEUE: Setup({**_DIRECT, "job_queue": True}),
        Way.MPIRUN: Setup(playbook="mpirun"),
        Way.SLURM: Setup({**_DIRECT, "sbatch_nodes": NODES, "sbatch_exclude_after": 99}, "slurm", _start_slurm),
    }[way]


def _start_slurm(blade: Blade) -> str:
    *compute, login = blade.rack.blades
    start = slurm.start_script(blade, login, compute)
    return f"{_OWN_RUN} && {tmpfs('/etc/slurm')} && {tmpfs('/var/spool')} && {start} || exit"
