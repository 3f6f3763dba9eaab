"""What an import can leave in a process that makes it unsafe to fork."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import signal
import stat
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Mapping

_THREADS_END_SECONDS = 2
_HARMLESS_THREADS = ("jemalloc_bg_thd",)
"""pyarrow's allocator does without its thread in a fork."""


def find(inherited: Mapping[int, str]) -> str:
    """The words that complete "import NAME ...", or nothing. `inherited` are the descriptors before any import."""
    return _cuda() or _threads() or _children() or _shared_descriptor(inherited) or _shared_memory() or _timer()


def descriptors() -> dict[int, str]:
    found = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            found[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return found


def _cuda() -> str:
    """Until cuInit has been called, the driver answers every question with an error, and stays as it is."""
    is_initialised = False
    with contextlib.suppress(OSError, AttributeError):
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
        is_initialised = driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0
    with contextlib.suppress(KeyError, AttributeError):  # this also covers ROCm
        is_initialised = is_initialised or sys.modules["torch.cuda"].is_initialized()
    return "initialised CUDA" if is_initialised else ""


def _other_threads() -> list[str]:
    names = []
    for thread in {*os.listdir("/proc/self/task")} - {str(os.getpid())}:
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm", "rb") as file:
            names.append(os.fsdecode(file.read().strip()))
    return sorted(name for name in names if name not in _HARMLESS_THREADS)


def _threads() -> str:
    """A trial shows it. OpenBLAS ends its threads before a fork, and some libraries start theirs again in the child."""
    if not _other_threads():
        return ""
    child = os.fork()
    if not child:
        os._exit(min(len(_other_threads()), 255))
    in_child = 0
    with contextlib.suppress(ChildProcessError):
        in_child = os.WEXITSTATUS(os.waitpid(child, 0)[1])
    deadline = time.monotonic() + _THREADS_END_SECONDS
    while len(left := _other_threads()) > in_child:
        if time.monotonic() > deadline:
            return f"started threads that do not survive a fork ({', '.join(sorted({*left}))})"
        time.sleep(0.005)
    return ""


def _children() -> str:
    """Also one that has ended: a fork could not collect its exit code, and `subprocess` would then report 0."""
    with contextlib.suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return "started a process, which the ranks would share"
    return ""


def _shared_descriptor(inherited: Mapping[int, str]) -> str:
    """Forks share a file's position and a socket's data. Devices, folders and logs that only grow take no harm."""
    for fd, target in descriptors().items():
        if inherited.get(fd) != target:
            mode = os.fstat(fd).st_mode
            only_grows = stat.S_ISREG(mode) and fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_APPEND
            if fd <= 2 or not (stat.S_ISCHR(mode) or stat.S_ISDIR(mode) or only_grows):
                return f"left {target} open, which the ranks would share"
    return ""


def _shared_memory() -> str:
    """As multiprocessing's locks and values have it."""
    with open("/proc/self/maps", "rb") as file:
        is_shared = any(line.split()[1] in (b"rw-s", b"rwxs") for line in file)
    return "mapped writable memory, which the ranks would share" if is_shared else ""


def _timer() -> str:
    timers = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)
    return "set a timer, which a fork loses" if any(signal.getitimer(timer)[0] for timer in timers) else ""
