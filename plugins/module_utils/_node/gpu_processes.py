"""The processes on a GPU: which of them make it taken, and whose they are."""

from __future__ import annotations

import contextlib
import os
import pwd
from dataclasses import dataclass, replace
from typing import Collection, Sequence

from .._job.terminal import printable
from .nvidia_smi import Row, whole

FIELDS = ("gpu_uuid", "pid", "used_gpu_memory", "process_name")
MPS_SERVER = "nvidia-cuda-mps-server"

_RESIDENTS = (
    *(MPS_SERVER, "nv-hostengine"),
    *("gnome-remote-desktop-daemon", "nxnode.bin", "nxcodec.bin", "dcvagent", "rustdesk", "sunshine"),
    *("Xorg", "Xwayland", "gnome-shell", "mutter-x11-frames", "kwin_wayland", "kwin_x11", "plasmashell", "cosmic-comp"),
    *("xdg-desktop-portal-gnome", "snapd-desktop-integration"),
)
"""NVIDIA's daemons, remote desktops and parts of desktops. They stay on a GPU and leave it to others."""
_MOST_OF_A_RESIDENT_MIB = 2048
_MOST_OF_AN_IDLE_SERVER_MIB = 384
_KERNEL_NAME_LENGTH = 15


@dataclass(frozen=True)
class GpuProcess:
    pid: int
    mib: int = 0
    program: str = ""
    """Its name alone, since another user's arguments may hold secrets."""
    ignored: bool = False
    """It does not make the GPU taken."""
    user: str = ""
    job: str = ""

    def __str__(self) -> str:
        details = (self.program, self.user and f"user {self.user}", self.job and f"job {self.job}")
        return ", ".join((f"pid {self.pid}", *filter(None, details)))


def on_one_gpu(rows: Sequence[Row], used_mib: int, ignore: Collection[str]) -> tuple[GpuProcess, ...]:
    """`used_mib` is what the whole GPU has in use, and `ignore` is `job_gpu_ignore`."""
    found = [_process(row, ignore) for row in rows if row["pid"].isdecimal()]
    # Some GPUs and drivers list an MPS server without its clients. Then only their memory shows them.
    behind_server = used_mib - sum(each.mib for each in found if each.program != MPS_SERVER)
    has_clients = behind_server > _MOST_OF_AN_IDLE_SERVER_MIB and all(each.ignored for each in found)
    if has_clients and MPS_SERVER not in map(os.path.basename, ignore):
        return tuple(replace(each, ignored=each.program != MPS_SERVER) for each in found)
    return tuple(found)


def _process(row: Row, ignore: Collection[str]) -> GpuProcess:
    """A process that has set its own title has its arguments in the name. One out of sight has `[Not Found]`."""
    pid, mib, title = int(row["pid"]), whole(row["used_gpu_memory"]) or 0, row["process_name"]
    user, kernel_name, job = _seen_in_proc(pid)
    program = "" if title.startswith("[") else os.path.basename(title.partition(" ")[0])
    names = map(os.path.basename, (*ignore, *(_RESIDENTS if mib <= _MOST_OF_A_RESIDENT_MIB else ())))
    ignored = any(name and (name == program or name[:_KERNEL_NAME_LENGTH] == kernel_name) for name in names)
    if not program and kernel_name == MPS_SERVER[:_KERNEL_NAME_LENGTH]:
        program = MPS_SERVER
    return GpuProcess(pid, mib, printable(program or kernel_name), ignored, user, printable(job))


def _seen_in_proc(pid: int) -> tuple[str, str, str]:
    """The process's user, its name in the kernel and its job, as far as this user may see them."""
    user = name = job = ""
    with contextlib.suppress(OSError):
        uid = os.stat(f"/proc/{pid}").st_uid
        with open(f"/proc/{pid}/comm", encoding="utf-8", errors="replace") as file:
            user, name = str(uid), file.read().strip()
        with contextlib.suppress(KeyError):
            user = pwd.getpwuid(uid).pw_name
        with open(f"/proc/{pid}/environ", encoding="utf-8", errors="replace") as file:
            job = dict(entry.partition("=")[::2] for entry in file.read().split("\0")).get("MUSTER_JOB", "")
    return user, name, job
