"""What a Slurm job adds to its settings."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._backends.slurm import request
from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import Settings
from .._variables.reader import Variables


def complete(settings: Settings, variables: Variables) -> Settings:
    """A job file that was written for plain nodes asks Slurm for the same. An `sbatch_` variable wins."""
    given, options = settings.options, dict(settings.options)
    if "job_nodes" in given:
        options.setdefault("sbatch_nodes", str(given["job_nodes"]))
    if "job_gpus_per_node" in given and "sbatch_gres" not in given:
        options.setdefault("sbatch_gpus_per_node", str(given["job_gpus_per_node"]))
    ours: list[str] = [name for name in ("job_sweep_parallel", "folds_parallel") if name in given]
    ours += ["job_after"] if variables.read("job_after") else []
    if ours and "?" in given.get("sbatch_dependency", ""):
        raise Refusal(f"Slurm cannot join a dependency with ? to that of {ours[0]}", "Use commas, or unset one.")
    settings = replace(settings, options=options)
    wanted = request.SlurmRequest.of(settings)
    if wanted.time_limit and wanted.notice >= wanted.time_limit:
        raise Refusal(
            f"sbatch_signal would come {wanted.notice} s before a time limit of only {wanted.time_limit} s",
            "Lower its seconds, or raise sbatch_time.",
        )
    return settings
