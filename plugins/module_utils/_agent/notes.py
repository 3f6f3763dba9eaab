"""An agent has no record during its launch. A note in the job's folder lets a stop or a later launch find it."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import signal
from dataclasses import dataclass
from typing import Iterator, Optional, Sequence

from .._job.codec import decode, encode
from .._job.folder import JobFolder, make_private, open_private, write_durably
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


def pending(folder: JobFolder, but_for: str = "") -> list[Note]:
    notes = []
    for path in glob.glob(f"{glob.escape(folder.pending_note(''))}*"):
        with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
            notes.append(decode(Note, json.load(file)))
    boot = processes.this_machine().boot
    return [note for note in notes if note.launch != but_for and note.boot == boot and processes.is_alive(note.process)]


def withdraw(notes: Sequence[Note]) -> None:
    """End these agents. One that is taking its node finishes that first."""
    processes.send([note.process for note in notes], signal.SIGTERM, signal.SIGCONT)
    processes.wait_until(lambda: not any(processes.is_alive(note.process) for note in notes), _LEAVE_SECONDS)


def call_off(folder: JobFolder, notes: Sequence[Note]) -> None:
    """For a stop. Afterwards each of these launches is either on record or unable to take the node."""
    for note in notes:
        with contextlib.suppress(OSError):
            os.close(open_private(folder.stop_marker(note.origin), os.O_WRONLY))
    if notes:
        withdraw(notes)
        with contextlib.suppress(OSError), folder.locked():
            pass
