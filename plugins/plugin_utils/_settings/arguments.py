"""The options of torchrun, mpirun, Slurm and the runtimes that a user may not pass on, as the launch needs them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import Settings

_TORCHRUN = {
    "nnodes": "job_hosts",
    "nproc_per_node": "job_procs_per_node",
    "node_rank": "the order of job_hosts",
    "master_addr": "job_network",
    "master_port": "job_port",
    "rdzv_endpoint": "job_network and job_port",
    "rdzv_backend": "torchrun_rendezvous",
    "rdzv_id": "torchrun_rendezvous_id",
    "standalone": "job_hosts",
    "max_restarts": "job_max_restarts",
    "module": "-m in job_command",
    "run_path": "job_command",
    "no_python": "job_command",
    "redirects": "the logs playbook",
    "tee": "the logs playbook",
}
_MPIRUN = {
    **dict.fromkeys(("H", "host", "hostfile", "machinefile", "default-hostfile", "nolocal"), "job_hosts"),
    **dict.fromkeys(("n", "np", "c", "N", "npernode", "pernode", "npersocket"), "job_procs_per_node"),
    **dict.fromkeys(("wd", "wdir"), "job_workdir"),
    "app": "job_command",
    "prefix": "job_venv",
    "launch-agent": "job_venv",
}
_MPIRUN_SETTINGS = {
    **dict.fromkeys(("plm_rsh_agent", "plm_ssh_agent", "plm_rsh_args", "plm_ssh_args"), "the mpi_ssh_ variables"),
    **dict.fromkeys(("oob_tcp_if_include", "oob_tcp_if_exclude", "prte_if_include", "prte_if_exclude"), "job_network"),
}
_ISOLATING = (
    "--cleanenv", "-e", "--contain", "-c", "--containall", "-C", "--compat", "--pid", "-p", "--ipc", "-i",
    "--net", "-n",
)  # fmt: skip
_DOCKER = ("--name", "--detach", "-d", "--rm", "--restart", "--tty", "-t", "-it", "-ti", "--interactive", "-i")
_ONE_TASK = "job_procs_per_node"
# Long and short option, and what to use in its place.
_SBATCH = {
    ("job-name", "J"): "job_name",
    ("output", "o"): "job_log_dir",
    ("error", "e"): "job_log_dir",
    ("open-mode", ""): "job_log_dir",
    ("chdir", "D"): "job_workdir",
    ("wrap", ""): "job_command",
    ("array", "a"): "job_sweep",
    ("wait", "W"): "job_wait",
    ("test-only", ""): "--check",
    ("clusters", "M"): "that cluster's login node",
    ("ntasks", "n"): _ONE_TASK,
    ("ntasks-per-node", ""): _ONE_TASK,
    ("signal", ""): "sbatch_signal",
    ("requeue", ""): "sbatch_requeue",
    ("no-requeue", ""): "sbatch_requeue",
    ("time", "t"): "sbatch_time",
    ("exclude", "x"): "sbatch_exclude",
    ("cpus-per-task", "c"): "sbatch_cpus_per_task",
    ("dependency", "d"): "sbatch_dependency",
}
_SRUN = {
    ("input", "i"): "the logs playbook",
    ("output", "o"): "job_log_dir",
    ("error", "e"): "job_log_dir",
    ("pty", ""): "the logs playbook",
    ("unbuffered", "u"): "the logs playbook",
    ("nodes", "N"): "sbatch_nodes",
    ("ntasks", "n"): _ONE_TASK,
    ("ntasks-per-node", ""): _ONE_TASK,
}


def require_passable(settings: Settings) -> None:
    for variable, replacement_of in _REPLACEMENTS.items():
        for word in settings.options.get(variable, ()):
            if instead := replacement_of(word):
                raise Refusal(f"{variable} has {word}, which the launch sets itself", f"Use {instead} instead.")
    for word in settings.runtime_args:
        if settings.runtime == "docker" and word.partition("=")[0] in _DOCKER:
            raise Refusal(f"job_runtime_args has {word}, but the keeper runs the container itself", "Leave it out.")
        if settings.launcher == "mpirun" and word in _ISOLATING:
            summary = f"job_runtime_args has {word}, which cuts the ranks off from Open MPI's daemon and each other"
            raise Refusal(summary, "Leave it out.")
    if settings.launcher == "mpirun" and settings.command[0].rpartition("/")[2] in ("mpirun", "mpiexec"):
        summary = f"job_command starts with {settings.command[0]}, but it is what each rank runs"
        raise Refusal(summary, "Start it with the program, and put mpirun's options in mpirun_args.")
    if ":" in settings.options.get("mpirun_args", ()):
        raise Refusal("mpirun_args has a colon, which would start a second program", "Branch on the rank instead.")


def _in_torchrun(word: str) -> str | None:
    option = word.partition("=")[0].replace("-", "_")
    name = {"_m": "module", "_r": "redirects", "_t": "tee"}.get(option, option[2:] if word[:2] == "--" else "")
    return _TORCHRUN.get(name)


def _in_mpirun(word: str) -> str | None:
    return _MPIRUN.get(word.partition("=")[0].lstrip("-")) if word.startswith("-") else _MPIRUN_SETTINGS.get(word)


def _in_slurm(ours: Mapping[tuple[str, str], str], word: str) -> str | None:
    """Slurm takes any start of a long option that is not ambiguous."""
    name = word[2:].partition("=")[0]
    for (long, short), instead in ours.items():
        if long.startswith(name) if word.startswith("--") else short and word.startswith(f"-{short}"):
            return instead
    return None


_REPLACEMENTS: dict[str, Callable[[str], str | None]] = {
    "torchrun_args": _in_torchrun,
    "mpirun_args": _in_mpirun,
    "sbatch_args": partial(_in_slurm, _SBATCH),
    "sbatch_srun_args": partial(_in_slurm, _SRUN),
}
"""For each variable: what to use in place of one of its words, or None if that word may be passed on."""
