"""What Slurm jobs and folds require of their settings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ...module_utils._backends.slurm import request
from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import Settings
from .._variables.reader import Variables
from .torchrun import TORCHRUN

_ONE_TASK = "job_procs_per_node"
# Long and short option, and what to use in its place.
_OURS_IN_SBATCH = {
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
_OURS_IN_SRUN = {
    ("input", "i"): "the logs playbook",
    ("output", "o"): "job_log_dir",
    ("error", "e"): "job_log_dir",
    ("pty", ""): "the logs playbook",
    ("unbuffered", "u"): "the logs playbook",
    ("nodes", "N"): "sbatch_nodes",
    ("ntasks", "n"): _ONE_TASK,
    ("ntasks-per-node", ""): _ONE_TASK,
}


def _require_not_ours(settings: Settings, variable: str, ours: Mapping[tuple[str, str], str]) -> None:
    for word in settings.options.get(variable, ()):
        name = word[2:].partition("=")[0]
        for (long, short), instead in ours.items():
            # Slurm takes any start of a long option that is not ambiguous.
            if long.startswith(name) if word.startswith("--") else short and word.startswith(f"-{short}"):
                raise Refusal(f"{variable} has {word}, which the launch sets itself", f"Use {instead} instead.")


def _validate(settings: Settings) -> None:
    TORCHRUN.validate(settings)
    if settings.runtime == "docker":
        remedy = f"Use Apptainer, which takes job_image as docker://{settings.image}."
        raise Refusal("a Docker container would run outside the job's allocation", remedy)
    _require_not_ours(settings, "sbatch_args", _OURS_IN_SBATCH)
    _require_not_ours(settings, "sbatch_srun_args", _OURS_IN_SRUN)
    wanted = request.Request.of(settings)
    if wanted.time_limit and wanted.notice >= wanted.time_limit:
        raise Refusal(
            f"sbatch_signal would come {wanted.notice} s before a time limit of only {wanted.time_limit} s",
            "Lower its seconds, or raise sbatch_time.",
        )


def _validate_folds(settings: Settings) -> None:
    _validate(settings)
    if "?" in settings.options.get("sbatch_dependency", "") and "folds_parallel" in settings.options:
        raise Refusal("Slurm cannot join a dependency with ? to that of folds_parallel", "Use commas, or unset one.")


def _complete(settings: Settings, variables: Variables) -> Settings:
    """A job file that was written for plain nodes asks Slurm for the same. An `sbatch_` variable wins."""
    given, options = settings.options, dict(settings.options)
    if "job_nodes" in given:
        options.setdefault("sbatch_nodes", str(given["job_nodes"]))
    if "job_gpus_per_node" in given and "sbatch_gres" not in given:
        options.setdefault("sbatch_gpus_per_node", str(given["job_gpus_per_node"]))
    if "?" in given.get("sbatch_dependency", "") and (variables.read("job_after") or "job_sweep_parallel" in given):
        remedy = "Use commas, or unset one."
        raise Refusal("Slurm cannot join a dependency with ? to that of job_after or job_sweep_parallel", remedy)
    return replace(settings, options=options)


SLURM = replace(TORCHRUN, complete=_complete, validate=_validate)
FOLDS = replace(TORCHRUN, complete=_complete, validate=_validate_folds)
