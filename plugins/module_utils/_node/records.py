"""A job on this node: its records, whether its keeper is there, and how that keeper is ended."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import signal
import time
from dataclasses import replace
from typing import Iterable

from .._job import sweep
from .._job.codec import FormatError, decode, encode
from .._job.folder import JobFolder, make_private, open_private, write_durably
from .._job.model import Cause, Launch, State
from .._job.record import Invocation, NodeView, PastAttempt, Record, RunView
from .._job.settings import Settings
from . import claims, journal, processes, standby_file
from .storage import signature

_KILL_SECONDS = 30
_KEEPER_SECONDS = 20
HISTORY = 100
STOPPED_A_RUN = signal.SIGUSR2
"""To a sweep's agent: a run has been stopped."""


def latest(folder: JobFolder) -> tuple[Record | None, str]:
    """The newest record, or what can stand in for it, and what is wrong with it."""
    try:
        queued, damage = journal.waiting_record(folder), ""
    except (FormatError, OSError) as error:
        queued, damage = None, f"{folder.queued_path} is damaged ({error})"
    if queued and queued.attempt > max(folder.attempts(), default=0) and not _runs_here(folder, queued):
        return queued, ""
    record, own_damage = _started(folder)
    return record, own_damage or ("" if record else damage)


def _runs_here(folder: JobFolder, queued: Record) -> bool:
    """The journal comes first, or a sweep would search the process table once for each run that waits."""
    placement = queued.waiting and queued.waiting.placement
    return bool(placement and queued.node.host in placement.hosts and folder.root in claims.held())


def _is_outdated(folder: JobFolder, record: Record) -> bool:
    """A later launch runs, and its attempt's folder was deleted."""
    with contextlib.suppress(FormatError, OSError):
        if not is_kept(record) and folder.load_claim().attempt > record.attempt and folder.root in claims.held():
            return folder.attempts()[-1:] == [record.attempt]  # unless that launch has only just begun
    return False


def _started(folder: JobFolder) -> tuple[Record | None, str]:
    attempts, damage = folder.attempts(), ""
    try:
        if attempts and not _is_outdated(folder, record := folder.load(attempts[-1])):
            return record, ""
    except (FormatError, OSError) as error:
        damage = f"{folder.record_path(attempts[-1])} is damaged ({error})"
    claim = claims.held().get(folder.root)
    if claim is None and attempts:
        with contextlib.suppress(FormatError, OSError):
            claim = folder.load_claim()
    if claim is None:
        return None, damage
    attempt = max([claim.attempt, *attempts])
    node = replace(claim.node, state=State.RUNNING, log=folder.with_logs_of(claim).node_log(attempt))
    damage = damage or f"the job's records in {folder.root} are gone"
    # Settled, because a wait for the start would never learn of it from this copy.
    return replace(claim, attempt=attempt, state=State.RUNNING, settled=True, node=node), damage


def is_kept(record: Record) -> bool:
    same_boot = record.machine.boot == processes.this_machine().boot
    return same_boot and (processes.is_alive(record.keeper) or processes.is_alive(record.guardian))


def recorded_view(folder: JobFolder, host: str, *, history: bool = True) -> NodeView:
    """What the records and the process table say. For a Slurm job that is only half of the truth."""
    # First: a standby that has ended has started its last keeper before.
    standby = standby_file.read(folder)
    record, damage = latest(folder)
    alive = record is not None and is_kept(record)
    if record and not alive and not record.verdict:
        record, damage = latest(folder)  # its keeper may have had a last word since
        alive = record is not None and is_kept(record)
    attempts = folder.attempts()
    if record is None:
        return NodeView(host, attempt=max(attempts, default=0), damage=damage, stops=folder.stops(), standby=standby)
    if not record.outcome:
        with contextlib.suppress(OSError, ValueError), open(folder.results(record.attempt), "rb") as file:
            record = replace(record, extra=json.load(file))
    confirmed = bool(record.waiting) or (record.verdict is not None and host not in record.verdict.unconfirmed)
    past = []
    for attempt in attempts[-HISTORY:] if history else ():
        with contextlib.suppress(FormatError, OSError):
            past += [PastAttempt.of(folder.load(attempt))] if attempt < record.attempt else []
    # Before the runs, so that each start which the journal calls over has its record.
    placements = dict(journal.placements(folder)) if record.waiting and record.settings.runs else {}
    parts = runs_in(folder, record)
    runs = {run: run_view(recorded_view(part, host, history=False), record.settings) for run, part in parts.items()}
    return NodeView(
        host,
        attempt=record.attempt,
        record=record,
        damage=damage,
        alive=alive or any(each and each.alive for each in runs.values()),
        strays=not alive and not confirmed and not record.is_whole and bool(processes.tagged(folder.root)),
        stopped=os.path.exists(folder.stop_marker(record.launch.origin)),
        clock=time.time(),
        history=tuple(past),
        is_queued=alive and bool(record.waiting),
        runs={run: each for run, each in runs.items() if each and not each.record.waiting},
        placements=placements,
        standby=standby,
        stops=folder.stops() if standby else (),
    )


def runs_in(folder: JobFolder, record: Record) -> dict[str, JobFolder]:
    """The runs of a sweep over SSH that have been started on this host."""
    parts = folder.siblings(f"{folder.name}.") if record.waiting and record.settings.runs else []
    named = {part.name[len(folder.name) + 1 :]: part for part in parts}
    known, running = (journal.placements(folder), claims.held()) if named else ({}, {})
    started = {run: part for run, part in named.items() if run in known and (part.root in running or part.attempts())}
    return {run: part for run, part in started.items() if _sweep_on_record(part, signature(part.root)) == folder.name}


@functools.lru_cache(maxsize=4096)
def _sweep_on_record(folder: JobFolder, _signature: object) -> str:
    """Empty for a job that only has a run's name."""
    record = _started(folder)[0]
    return record.settings.sweep if record else ""


def namesakes(folder: JobFolder, runs: Iterable[str]) -> tuple[str, ...]:
    """The jobs on this host that have the name of one of this sweep's runs, and are no run of it."""
    names = {sweep.name_of(folder.name, run) for run in runs}
    records = (latest(part)[0] for part in folder.siblings(f"{folder.name}.") if part.name in names)
    return tuple(sorted(each.settings.name for each in records if each and each.settings.sweep != folder.name))


def run_view(view: NodeView, of_sweep: Settings) -> RunView | None:
    if view.record is None:
        return None
    whole = view.record.settings
    kept = ("name", "launcher", "backend", "done_file", "sweep", "values")
    settings = Settings(**{name: getattr(whole, name) for name in kept})
    record = replace(view.record, settings=settings, command=(), invocation=Invocation(), versions={})
    record = replace(record, watched=None, earlier=None)
    return RunView(record, view.alive, view.stopped, outdated=sweep.outdated(whole, of_sweep))


def record_stop(folder: JobFolder, record: Record) -> None:
    mark_stopped(folder, record.launch.origin)


def mark_stopped(folder: JobFolder, origin: str) -> None:
    """An empty file, so that a full disk takes it too."""
    make_private(folder.root)
    marker = open_private(folder.stop_marker(origin), os.O_WRONLY)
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


def stop_runs(parts: Iterable[JobFolder]) -> None:
    """Side by side, since each may take its whole stop grace."""
    running = []
    for part in parts:
        record = _started(part)[0]
        if record and not (record.verdict and record.verdict.state is State.SUCCEEDED):
            with contextlib.suppress(OSError), part.locked():  # the keeper records the stop too
                record_stop(part, record)
            running += [record] if is_kept(record) else []
    processes.send([record.keeper for record in running], signal.SIGUSR1)
    for record in running:
        end(record, signal.SIGUSR1)


def abort_cause(folder: JobFolder, launch: Launch) -> Cause | None:
    """SIGUSR1 to a keeper is a stop, unless `abort` has left this note and no stop is on record."""
    with contextlib.suppress(OSError, ValueError), open(folder.abort_note(launch.id), "rb") as file:
        return None if os.path.exists(folder.stop_marker(launch.origin)) else decode(Cause, json.load(file))
    return None


def abort(folder: JobFolder, launch: str, cause: Cause) -> None:
    """Give up a launch that could not start on every node. Unlike a stop, it leaves the job failed."""
    record = latest(folder)[0]
    if record and record.launch.id == launch and is_kept(record) and not record.waiting:
        tell_to_abort(folder, record, cause)
        end(record, signal.SIGCONT)


def tell_to_abort(folder: JobFolder, record: Record, cause: Cause) -> None:
    """Without its note the launch would end as stopped, so a full disk gives up its reserve for it."""
    while True:
        with contextlib.suppress(OSError):
            write_durably(folder.abort_note(record.launch.id), json.dumps(encode(cause)).encode())
            break
        if not folder.draw_on_reserve():
            break
    processes.send([record.keeper], signal.SIGUSR1)
