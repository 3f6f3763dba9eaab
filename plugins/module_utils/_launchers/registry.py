"""Which engine a job's settings choose."""

from __future__ import annotations

from .._job.folder import JobFolder
from .._job.plan import NodePlan
from .._job.settings import Settings
from .._runtimes.registry import runtime_for
from .base import Engine
from .direct import Direct
from .per_node import PerNode
from .torchrun import Torchrun

LAUNCHERS: dict[str, type[Engine]] = {"torchrun": Torchrun, "direct": Direct, "node": PerNode}


def engine_class(settings: Settings) -> type[Engine]:
    # Imported only for the jobs that use them, since a node compiles what each operation imports.
    if settings.workload == "shuffle_bench":
        from .shuffle import Shuffle  # noqa: PLC0415

        return Shuffle
    if settings.workload == "trials":
        from .trials import Trials  # noqa: PLC0415

        return Trials
    if settings.launcher == "mpirun":
        from .mpirun import Mpirun  # noqa: PLC0415

        return Mpirun
    if settings.launcher == "torchrun" and settings.value("job_preload"):
        from .warm_torchrun import WarmTorchrun  # noqa: PLC0415

        return WarmTorchrun
    return LAUNCHERS[settings.launcher]


def engine_for(plan: NodePlan, folder: JobFolder) -> Engine:
    return engine_class(plan.settings)(plan, folder, runtime_for(plan.settings))


def release(settings: Settings, folder: JobFolder) -> None:
    """Remove all that an ended job has on the node besides its processes, records, logs and snapshot."""
    runtime_for(settings).release(settings, folder)
    engine_class(settings).release(settings, folder)
