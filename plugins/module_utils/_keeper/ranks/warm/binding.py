"""The binder for a warm rank. It runs this file in the rank's place, and the rank takes on what the file finds."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Mapping, Sequence

_MEMORY_POLICY_CALLS = {"x86_64": (239, 238), "aarch64": (236, 237), "ppc64le": (260, 261)}
"""get_mempolicy and set_mempolicy, which the C library does not offer."""
_NODES = 1024
_NodeMask = ctypes.c_ulong * (_NODES // 64)


def bind(binder: Sequence[bytes], environ: Mapping[bytes, bytes]) -> dict[str, str]:
    """Binds this process, and returns the environment that the binder gives. If the binder fails, so does the rank."""
    reader, writer = os.pipe()
    os.set_inheritable(writer, True)
    argv = [*binder, *map(os.fsencode, (sys.executable, "-ISB", "-Xutf8", __file__, str(writer)))]
    child = os.posix_spawn(argv[0], argv, environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.readline()
    status = os.waitpid(child, 0)[1]
    if not answer:
        os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
    found = json.loads(answer)
    os.sched_setaffinity(0, found["cpus"])
    if found["memory"]:
        mode, nodes = found["memory"]
        _call(1, ctypes.c_long(mode), _NodeMask(*nodes), ctypes.c_ulong(_NODES + 1))
    return dict(found["environ"])


def _call(which: int, *arguments: Any) -> bool:
    numbers = _MEMORY_POLICY_CALLS.get(os.uname().machine)
    return numbers is not None and not ctypes.CDLL(None).syscall(ctypes.c_long(numbers[which]), *arguments)


def _report(fd: int) -> None:
    mode, nodes = ctypes.c_int(), _NodeMask()
    has_policy = _call(0, ctypes.byref(mode), nodes, ctypes.c_ulong(_NODES + 1), None, ctypes.c_ulong(0))
    with open("/proc/self/environ", "rb") as file:
        environ = [os.fsdecode(entry).partition("=")[::2] for entry in file.read().split(b"\0") if entry]
    memory = [mode.value, list(nodes)] if has_policy else None
    with open(fd, "w", encoding="ascii") as pipe:
        pipe.write(json.dumps({"environ": environ, "cpus": sorted(os.sched_getaffinity(0)), "memory": memory}) + "\n")


if __name__ == "__main__":
    _report(int(sys.argv[1]))
