"""The `mpirun_` and `mpi_ssh_` variables."""

from __future__ import annotations

from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import Settings
from .kind import EngineKind

_OURS = {
    **dict.fromkeys(("H", "host", "hostfile", "machinefile", "default-hostfile", "nolocal"), "job_hosts"),
    **dict.fromkeys(("n", "np", "c", "N", "npernode", "pernode", "npersocket"), "job_procs_per_node"),
    **dict.fromkeys(("wd", "wdir"), "job_workdir"),
    "app": "job_command",
    "prefix": "job_venv",
    "launch-agent": "job_venv",
}
_OUR_SETTINGS = {
    **dict.fromkeys(("plm_rsh_agent", "plm_ssh_agent", "plm_rsh_args", "plm_ssh_args"), "the mpi_ssh_ variables"),
    **dict.fromkeys(("oob_tcp_if_include", "oob_tcp_if_exclude", "prte_if_include", "prte_if_exclude"), "job_network"),
}

_ISOLATING = (
    "--cleanenv", "-e", "--contain", "-c", "--containall", "-C", "--compat", "--pid", "-p", "--ipc", "-i",
    "--net", "-n",
)  # fmt: skip


def _require_reachable_ranks(settings: Settings) -> None:
    if settings.runtime == "docker":
        raise Refusal(
            "mpirun cannot run ranks in Docker: its engine starts them, so they lack the link to Open MPI's daemon",
            "Set job_runtime=apptainer, with job_image as a SIF or as docker://NAME:TAG.",
        )
    for word in settings.runtime_args:
        if word in _ISOLATING:
            summary = f"job_runtime_args has {word}, which cuts the ranks off from Open MPI's daemon and each other"
            raise Refusal(summary, "Leave it out.")


def _validate(settings: Settings) -> None:
    _require_reachable_ranks(settings)
    if settings.value("job_preload"):
        raise Refusal("job_preload is set, but mpirun cannot start its ranks as forks", "Unset job_preload.")
    if settings.command[0].rpartition("/")[2] in ("mpirun", "mpiexec"):
        summary = f"job_command starts with {settings.command[0]}, but it is what each rank runs"
        raise Refusal(summary, "Start it with the program, and put mpirun's options in mpirun_args.")
    for word in settings.options.get("mpirun_args", ()):
        if word == ":":
            raise Refusal("mpirun_args has a colon, which would start a second program", "Branch on the rank instead.")
        instead = _OURS.get(word.partition("=")[0].lstrip("-")) if word.startswith("-") else _OUR_SETTINGS.get(word)
        if instead:
            raise Refusal(f"mpirun_args has {word}, which the launch sets itself", f"Use {instead} instead.")


MPIRUN = EngineKind(
    example="mpi",
    example_command=("all_to_all.py",),
    validate=_validate,
)
