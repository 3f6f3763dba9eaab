"""How busy a node's GPUs are, and whose processes are on them."""

from __future__ import annotations

import contextlib
import os
import pwd
from dataclasses import dataclass, replace
from typing import Mapping, Optional, Tuple

from . import gpus, reservations


@dataclass(frozen=True)
class GpuUser:
    gpu: str
    pid: int
    user: str = ""
    program: str = ""
    """Its name alone, since another user's arguments may hold secrets."""
    job: str = ""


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


def of_all(environ: Mapping[str, str]) -> tuple[GpuUsage, ...]:
    lines = gpus.query("--query-gpu=uuid,memory.total,utilization.gpu,name", environ).splitlines()
    details = {row[0]: row[1:] for row in (line.split(", ", 3) for line in lines) if len(row) == 4}
    holders = {uuid: Holder(each.name, each.owner) for each in reservations.read() for uuid in each.holds}
    found = []
    for gpu in gpus.discover(environ):
        total, busy, model = details.get(gpu.uuid, ("", "", ""))
        users = tuple(user_of(gpu.index, pid) for pid in gpu.pids)
        found.append(
            GpuUsage(gpu.index, model, gpu.used_mib, _number(total), _number(busy), users, holders.get(gpu.uuid))
        )
    return tuple(found)


def _number(cell: str) -> int | None:
    return int(cell) if cell.isdecimal() else None


def user_of(gpu: str, pid: int) -> GpuUser:
    """As much as this user may see of the process."""
    known = GpuUser(gpu, pid)
    with contextlib.suppress(OSError):
        uid = os.stat(f"/proc/{pid}").st_uid
        with open(f"/proc/{pid}/comm", encoding="utf-8", errors="replace") as name:
            known = replace(known, user=str(uid), program=name.read().strip())
        with contextlib.suppress(KeyError):
            known = replace(known, user=pwd.getpwuid(uid).pw_name)
        with open(f"/proc/{pid}/environ", encoding="utf-8", errors="replace") as file:
            environ = dict(entry.partition("=")[::2] for entry in file.read().split("\0"))
        known = replace(known, job=environ.get("MUSTER_JOB", ""))
    return known
