"""Which processes below a shim get a signal, when the command is a wrapper script or a launcher of its own."""

from __future__ import annotations

import contextlib
import os
import signal
from dataclasses import dataclass

from ..._job.record import ProcessId
from ..._node import processes

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh")


@dataclass(frozen=True)
class _Process:
    id: ProcessId
    group: int
    is_shell: bool
    handles: bool


def choose(child: int, number: int, *, group: bool) -> list[ProcessId]:
    """Empty where the signal should simply go to the command, or to its process group.

    Otherwise these are the programs that handle the signal, and the shells, which must not go on to their next line.
    Launchers and filters such as `tee` are left out: a rank that saves a checkpoint still needs them.
    """
    below = _below(os.getpid(), number)
    handlers = [process for process in below if process.handles and not process.is_shell]
    if not group and any(process.id.pid == child for process in handlers):
        return []
    ranks = [process for process in handlers if not _is_launcher(process, number)]
    if not ranks or (number == signal.SIGTERM and all(process.group == child for process in ranks)):
        return []
    return [process.id for process in below if process.is_shell or process in ranks]


def _is_launcher(process: _Process, number: int) -> bool:
    """torchrun and mpirun give each rank a process group of its own. A rank's data loaders stay in the rank's."""
    return any(each.handles and each.group != process.group for each in _below(process.id.pid, number))


def _below(root: int, number: int) -> list[_Process]:
    found = []
    for process in processes.descendants(root):
        pid = process.id.pid
        with contextlib.suppress(OSError), open(f"/proc/{pid}/status", encoding="utf-8", errors="replace") as file:
            handled = int(file.read().partition("\nSigCgt:")[2].split()[0], 16)
            is_shell = os.path.basename(os.readlink(f"/proc/{pid}/exe")) in _SHELLS
            found.append(_Process(process.id, os.getpgid(pid), is_shell, bool(handled >> (number - 1) & 1)))
    return found
