"""Processes by pid and start time, never by name."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import struct
import time
from dataclasses import dataclass
from typing import Callable, Collection, Iterable, Iterator

from .._job.record import Machine, ProcessId

TREE_VARIABLE = "_MUSTER_TREE"
"""Holds the job's folder in every process of the job, so that they are found even when keeper and guardian are gone."""

_PR_SET_CHILD_SUBREAPER = 36
_WNOTHREAD = 0x20000000
_SIGEV_SIGNAL, _SIGEVENT_SIZE, _TIMER_ABSTIME = 0, 64, 1


@dataclass(frozen=True)
class Process:
    id: ProcessId
    parent: int
    state: str


def uptime() -> float:
    """The one clock for deadlines: it never jumps, and it counts time spent suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def this_machine() -> Machine:
    with open("/proc/sys/kernel/random/boot_id", encoding="ascii") as file:
        return Machine(os.uname().nodename, file.read().strip())


def _stat(pid: int | str) -> list[bytes]:
    """The fields after the program's name, which may itself hold spaces and brackets."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()


def read(pid: int) -> Process | None:
    """None for a process that has ended, reaped or not."""
    try:
        fields = _stat(pid)
        state, parent, threads, started = fields[0].decode(), int(fields[1]), int(fields[17]), int(fields[19])
    except (OSError, IndexError):
        return None
    # A process shows as a zombie as soon as its first thread ends, while the others may still hold a GPU.
    return None if state in "ZX" and threads <= 1 else Process(ProcessId(pid, started), parent, state)


def waits_in(pid: int) -> str:
    """The kernel function in which the process sleeps, where the kernel tells."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/wchan", encoding="ascii") as file:
        return file.read().lstrip("0")
    return ""


def identify(pid: int) -> ProcessId | None:
    process = read(pid)
    return process.id if process else None


def is_alive(process: ProcessId | None) -> bool:
    return process is not None and identify(process.pid) == process


def _pids() -> Iterator[int]:
    return (int(name) for name in os.listdir("/proc") if name.isdigit())


def descendants(root: int, spared: Callable[[], Collection[int]] = tuple) -> list[Process]:
    """Everything below `root`, less the spared trees. Those are asked for last, as one may start during the look."""
    children: dict[int, list[Process]] = {}
    for process in filter(None, map(read, _pids())):
        children.setdefault(process.parent, []).append(process)
    spare = spared()
    found: list[Process] = []
    parents = [root] if root else []  # a peer in a pid namespace that we cannot see has pid 0, the parent of init
    while parents:
        for child in children.pop(parents.pop(), []):
            if child.id.pid not in spare:
                found.append(child)
                parents.append(child.id.pid)
    return found


def tagged(folder: str) -> list[Process]:
    tag = os.fsencode(f"{TREE_VARIABLE}={folder}")
    found = []
    for pid in _pids():
        with contextlib.suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            process = read(pid) if tag in file.read().split(b"\0") else None
            if process and pid != os.getpid():
                found.append(process)
    return found


def send(processes: Iterable[ProcessId | None], *signals: int) -> None:
    for process in processes:
        if process and is_alive(process):
            for number in signals:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(process.pid, number)


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline, pause = uptime() + seconds, 0.005
    while not condition():
        if uptime() >= deadline:
            return False
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return True


def kill_all(find: Callable[[], list[Process]], seconds: float) -> bool:
    """Kill until none is found, since a process may fork between the look and the signal."""

    def none_left() -> bool:
        found = find()
        send((process.id for process in found), signal.SIGKILL)
        return not found

    return wait_until(none_left, seconds)


def reap_orphans() -> None:
    """Collect the main thread's ended children, and no others. Call it from that thread, which must start none.

    A child belongs to the thread that started it, for as long as that thread lives. The kernel gives the main thread
    the adopted processes, and the children of threads that have ended.
    """
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG | _WNOTHREAD)[0]:
            pass


def adopt_orphans() -> None:
    """From now on a descendant that loses its parent, as a daemon does, becomes our child and stays in our tree."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl(PR_SET_CHILD_SUBREAPER) failed")


def kill_timer() -> Callable[[float], None]:
    """Returns a function that sets the uptime at which the kernel kills this process, even while it is frozen."""
    libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
    library = libc if hasattr(libc, "timer_create") else ctypes.CDLL("librt.so.1")
    event = struct.pack("Pii", 0, signal.SIGKILL, _SIGEV_SIGNAL).ljust(_SIGEVENT_SIZE, b"\0")
    if library.timer_create(time.CLOCK_BOOTTIME, event, ctypes.byref(timer)):
        return lambda _at: None  # some sandboxes have no such timer

    def set_time(at: float) -> None:
        at = min(at, 2**31 - 1)
        library.timer_settime(timer, _TIMER_ABSTIME, struct.pack("4l", 0, 0, int(at), int(at % 1 * 1e9)), None)

    return set_time


def retitle(title: str) -> None:
    """Set what `ps` shows for this process, as far as its first command line has room. Python has its own copy."""
    start, end = map(int, _stat("self")[45:47] or (0, 0))
    if 0 < start < end:
        ctypes.memmove(start, title.encode()[: end - start - 1].ljust(end - start, b"\0"), end - start)
