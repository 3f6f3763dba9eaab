"""A job on this node: its records, whether its keeper is there, and how that keeper is ended."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import time
from dataclasses import replace

from .._job.codec import FormatError, encode
from .._job.folder import JobFolder, make_private, open_private, write_durably
from .._job.model import Cause, State
from .._job.record import NodeView, PastAttempt, Record
from . import claims, processes

_KILL_SECONDS = 30
_KEEPER_SECONDS = 20
HISTORY = 100


def latest(folder: JobFolder) -> tuple[Record | None, str]:
    """The newest record, or what can stand in for it, and what is wrong with it."""
    attempts, damage = folder.attempts(), ""
    try:
        if attempts:
            return folder.load(attempts[-1]), ""
    except (FormatError, OSError) as error:
        damage = f"{folder.record_path(attempts[-1])} is damaged ({error})"
    claim = claims.held().get(folder.root)
    if claim is None and attempts:
        with contextlib.suppress(FormatError, OSError):
            claim = folder.load_claim()
    if claim is None:
        return None, damage
    attempt = max(attempts, default=claim.attempt)
    node = replace(claim.node, state=State.RUNNING, log=folder.with_logs_of(claim).node_log(attempt))
    damage = damage or f"the job's records in {folder.root} are gone"
    # Settled, because a wait for the start would never learn of it from this copy.
    return replace(claim, attempt=attempt, state=State.RUNNING, settled=True, node=node), damage


def is_here(record: Record) -> bool:
    return record.machine == processes.this_machine()


def is_kept(record: Record) -> bool:
    same_boot = record.machine.boot == processes.this_machine().boot
    return same_boot and (processes.is_alive(record.keeper) or processes.is_alive(record.guardian))


def recorded_view(folder: JobFolder, host: str, *, history: bool = True) -> NodeView:
    """What the records and the process table say. For a Slurm job that is only half of the truth."""
    record, damage = latest(folder)
    alive = record is not None and is_kept(record)
    if record and not alive and not record.verdict:
        record, damage = latest(folder)  # its keeper may have had a last word since
        alive = record is not None and is_kept(record)
    attempts = folder.attempts()
    if record is None:
        return NodeView(host, attempt=max(attempts, default=0), damage=damage, stops=folder.stops())
    if not record.outcome:
        with contextlib.suppress(OSError, ValueError), open(folder.results(record.attempt), "rb") as file:
            record = replace(record, extra=json.load(file))
    confirmed = record.verdict is not None and host not in record.verdict.unconfirmed
    past = []
    for attempt in attempts[-HISTORY:] if history else ():
        with contextlib.suppress(FormatError, OSError):
            past += [PastAttempt.of(folder.load(attempt))] if attempt < record.attempt else []
    return NodeView(
        host,
        attempt=record.attempt,
        record=record,
        damage=damage,
        alive=alive,
        strays=not alive and not confirmed and not record.scheduled and bool(processes.tagged(folder.root)),
        stopped=os.path.exists(folder.stop_marker(record.launch.origin)),
        clock=time.time(),
        history=tuple(past),
    )


def record_stop(folder: JobFolder, record: Record) -> None:
    """An empty file, so that a full disk takes it too."""
    make_private(folder.root)
    marker = open_private(folder.stop_marker(record.launch.origin), os.O_WRONLY)
    with contextlib.suppress(OSError):
        os.fsync(marker)
    os.close(marker)


def end(record: Record, number: int) -> None:
    """Signal the keeper and wait for its end. One that overstays is killed, and then its guardian clears up."""
    if not is_kept(record):
        return
    processes.send([record.keeper], number, signal.SIGCONT)
    processes.send([record.guardian], signal.SIGCONT)
    settings = record.settings
    hooks = max(settings.on_event_timeout if settings.on_event else 0, settings.teardown_seconds)
    patience = settings.stop_grace + _KEEPER_SECONDS + hooks
    for seconds, process in ((patience, record.keeper), (_KILL_SECONDS, record.guardian)):
        if processes.wait_until(lambda: not is_kept(record), seconds):
            return
        processes.send([process], signal.SIGKILL)


def abort(folder: JobFolder, launch: str, cause: Cause) -> None:
    """Give up a launch that could not start on every node. Unlike a stop, it leaves the job failed."""
    record = latest(folder)[0]
    if record and record.launch.id == launch and is_kept(record):
        with contextlib.suppress(OSError):  # without the note it ends as stopped
            write_durably(folder.abort_note(launch), json.dumps(encode(cause)).encode())
        end(record, signal.SIGUSR1)
