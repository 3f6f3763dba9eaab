"""The agent of a job that heals itself, as other processes find it."""

from __future__ import annotations

import contextlib
import json
import os
import signal
from dataclasses import replace

from .._job.codec import decode, encode
from .._job.folder import JobFolder, write_durably
from .._job.model import Refusal
from .._job.record import StandbyRecord
from . import processes

_LEAVE_SECONDS = 15


def read(folder: JobFolder) -> StandbyRecord | None:
    with contextlib.suppress(OSError, ValueError), open(folder.standby_path, "rb") as file:
        record = decode(StandbyRecord, json.load(file))
        return replace(record, alive=_is_alive(record))
    return None


def _is_alive(record: StandbyRecord) -> bool:
    return record.machine.boot == processes.this_machine().boot and processes.is_alive(record.process)


def save(folder: JobFolder, record: StandbyRecord) -> None:
    write_durably(folder.standby_path, json.dumps(encode(record)).encode())


def end(folder: JobFolder, number: int) -> None:
    """With SIGUSR1 it first passes a stop on to the others. With SIGTERM it only leaves."""
    record = read(folder)
    if record and record.alive:
        for sent in (number, signal.SIGKILL):
            processes.send([record.process], sent, signal.SIGCONT)
            if processes.wait_until(lambda: not _is_alive(record), _LEAVE_SECONDS):
                return


def require_none(folder: JobFolder) -> None:
    record = read(folder)
    if record and record.alive:
        raise Refusal("another launch or heal came first", "See the job's status, then try again.")


def key(folder: JobFolder) -> str:
    record = read(folder)
    if record and record.alive and record.process:
        with contextlib.suppress(OSError), open(f"/proc/{record.process.pid}/fd/{record.key_file}", "rb") as file:
            return os.fsdecode(file.read())
    raise Refusal("the job's agent has ended there", "See the job's status, then try again.")
