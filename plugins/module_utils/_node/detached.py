"""Work that goes on after an operation has replied, so that all nodes can be at it whatever Ansible's fork count."""

from __future__ import annotations

import os
import signal
import time
from typing import Callable

from .._job.model import Refusal
from .._job.record import ProcessId
from . import processes

_KILL_SECONDS = 10


def leave_session() -> None:
    os.setsid()
    null = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):  # ssh would wait for them
        os.dup2(null, stream)


def detach(work: Callable[[], object], seconds: float) -> ProcessId:
    """A copy of this process does the work. It and all that it starts end after `seconds`, controller or none."""
    pid = os.fork()
    if pid == 0:
        try:
            leave_session()
            processes.adopt_orphans()
            for number in (signal.SIGALRM, signal.SIGTERM):
                signal.signal(number, lambda *_: _leave())
            signal.setitimer(signal.ITIMER_REAL, seconds)
            work()
            time.sleep(seconds)
        finally:
            _leave()
    process = processes.identify(pid)
    if process is None:
        raise Refusal("a background process ended at once", "Check that node's memory and process limits.")
    return process


def dismiss(process: ProcessId) -> bool:
    """End it and its children. Returns whether it was still there."""
    was_alive = processes.is_alive(process)
    processes.send([process], signal.SIGTERM)
    processes.wait_until(lambda: not processes.is_alive(process), _KILL_SECONDS)
    return was_alive


def _leave() -> None:
    try:
        processes.kill_all(lambda: processes.descendants(os.getpid()), _KILL_SECONDS)
    finally:
        os._exit(0)
