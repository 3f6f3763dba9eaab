"""How busy a node's GPUs are, and whose processes are on them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Collection, Mapping, Optional, Sequence, Tuple

from . import gpus, reservations
from .gpu_processes import GpuProcess


@dataclass(frozen=True)
class GpuUser:
    """A process on a GPU, as results show it."""

    gpu: str
    pid: int
    user: str = ""
    program: str = ""
    job: str = ""
    ignored: bool = False


@dataclass(frozen=True)
class Holder:
    job: str
    owner: str


@dataclass(frozen=True)
class GpuUsage:
    index: str
    model: str
    used_mib: int
    total_mib: Optional[int]
    busy_percent: Optional[int]
    processes: Tuple[GpuUser, ...]
    reserved_by: Optional[Holder] = None
    fault: Optional[str] = None


def of_all(environ: Mapping[str, str], ignore: Collection[str]) -> tuple[GpuUsage, ...]:
    """A GPU in MIG mode has the processes of all its MIG devices, and the first job that has reserved one."""
    present = gpus.discover(environ, ignore)
    holders = {uuid: Holder(each.name, each.owner) for each in reservations.read() for uuid in each.holds}
    reserved = {gpu.index: holders[gpu.uuid] for gpu in reversed(present) if gpu.uuid in holders}
    return tuple(
        GpuUsage(
            index=gpu.index,
            model=gpu.model,
            used_mib=gpu.used_mib,
            total_mib=gpu.total_mib,
            busy_percent=gpu.busy_percent,
            processes=users_of(gpu, gpu.processes),
            reserved_by=reserved.get(gpu.index),
            fault=gpu.fault or None,
        )
        for gpu in present
        if not gpu.parent
    )


def users_of(gpu: gpus.Gpu, processes: Sequence[GpuProcess]) -> tuple[GpuUser, ...]:
    return tuple(GpuUser(gpu.label, each.pid, each.user, each.program, each.job, each.ignored) for each in processes)
