"""The GPUs that Slurm has given a job on a node. Without cgroups, only CUDA_VISIBLE_DEVICES keeps the ranks on them."""

from __future__ import annotations

import contextlib
from typing import Mapping

from ..._job.model import Refusal
from ..._job.plan import NodePlan
from ..._node import gpus

_VARIABLE = "CUDA_VISIBLE_DEVICES"


def in_place_of(environ: Mapping[str, str], of_slurm: Mapping[str, str]) -> tuple[str, ...]:
    """What the ranks get if the job's environment leads out of the allocation. Empty if it does not.

    Numbers then count within the allocation, as they do on a cluster with cgroups.
    """
    has_gpus = "SLURM_STEP_GPUS" in of_slurm or "SLURM_JOB_GPUS" in of_slurm
    allocated, visible = _names(of_slurm.get(_VARIABLE, "") if has_gpus else ""), environ.get(_VARIABLE)
    if visible is None or not allocated:
        return allocated
    named = () if visible.startswith("-") else _names(visible)
    if set(named) <= set(allocated):
        return ()
    if all(name.isdecimal() and int(name) < len(allocated) for name in named):
        return tuple(allocated[int(name)] for name in named)
    if {gpu.uuid for gpu in gpus.of_job(environ)} <= {gpu.uuid for gpu in gpus.of_job(of_slurm)}:
        return ()
    summary = f"the job asks for GPU {visible}, but Slurm has given it {','.join(allocated)}"
    raise Refusal(summary, f"Leave the choice to Slurm: unset job_gpus, and set no {_VARIABLE}.")


def _names(visible: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in visible.split(",") if name.strip())


def working(plan: NodePlan) -> tuple[gpus.Gpu, ...]:
    """Raises BrokenGpu. If Slurm has named no GPUs, those of a shared node may serve other people's jobs."""
    devices: tuple[gpus.Gpu, ...] = ()
    with contextlib.suppress(Refusal):
        if plan.environ.get(_VARIABLE) or plan.settings.options.get("sbatch_exclusive") is True:
            devices = gpus.of_job(plan.environ, gpus.ignored_by(plan.settings))
    return gpus.working(devices)
