"""A pending keeper has no record yet. A note in the job's folder lets a stop or a later launch find it."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import signal
from dataclasses import dataclass
from typing import Iterator, Optional

from .._job.codec import decode, encode
from .._job.folder import JobFolder, make_private, write_durably
from .._job.record import ProcessId
from .._node import processes

_LEAVE_SECONDS = 3


@dataclass(frozen=True)
class Note:
    launch: str
    origin: str
    owner: str
    boot: str
    process: Optional[ProcessId]


@contextlib.contextmanager
def noted(folder: JobFolder, launch: str, origin: str, owner: str) -> Iterator[None]:
    note = Note(launch, origin, owner, processes.this_machine().boot, processes.identify(os.getpid()))
    with contextlib.suppress(OSError):  # the check says what is wrong with that disk
        make_private(folder.root)
        write_durably(folder.pending_note(launch), json.dumps(encode(note)).encode())
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            os.unlink(folder.pending_note(launch))
            os.rmdir(folder.root)
            os.rmdir(os.path.dirname(folder.root))


def pending(folder: JobFolder) -> list[Note]:
    notes = []
    for path in glob.glob(f"{glob.escape(folder.pending_note(''))}*"):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            notes.append(decode(Note, json.load(file)))
    return [note for note in notes if note.boot == processes.this_machine().boot and processes.is_alive(note.process)]


def withdraw(folder: JobFolder, keep: str = "") -> None:
    """End the pending keepers, but for that of one launch. One that is taking the node finishes that first."""
    others = [note.process for note in pending(folder) if note.launch != keep]
    processes.send(others, signal.SIGTERM, signal.SIGCONT)
    processes.wait_until(lambda: not any(map(processes.is_alive, others)), _LEAVE_SECONDS)
