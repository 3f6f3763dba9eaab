"""Waiting on a node for a job to start or to end, for one round."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, replace
from typing import Iterator, Tuple

from .._agent import notes
from .._job import sweep
from .._job.model import State, name_some
from .._job.record import Awaited, NodeView, Record, StandbyRecord
from .._keeper.remains import clear_remains
from .._node import journal, standby_file
from .._node.processes import uptime
from .._node.records import is_kept, latest
from .._node.tail import last_lines
from .base import Operation, Target, controller_left
from .follow import heading_of
from .look import view_of, with_progress

_LINES_A_ROUND = 1000
_POLL_SECONDS = 0.05
_ASK_SLURM_EVERY = 30


@dataclass(frozen=True)
class Cursor:
    log: str = ""
    offset: int = 0
    asked_at: float = 0
    """When Slurm was last asked."""
    attempt: int = 0


@dataclass(frozen=True)
class Round:
    view: NodeView
    over: bool
    awaited: Awaited
    lines: Tuple[str, ...]
    cursor: Cursor


@dataclass(frozen=True)
class Watch(Operation[Round]):
    target: Target
    until_started: bool
    only_master: bool
    longest: float
    output_after: float
    """New output ends the round after this many seconds. With 0, output is not read."""
    cursor: Cursor
    awaited: Awaited = Awaited()  # noqa: RUF009 - frozen
    """If it is empty, the wait is for the launch that is on record now."""

    @property
    def lasts(self) -> float:
        """Afterwards it may have to kill what a lost keeper has left."""
        return self.longest + 60

    def perform(self) -> Round:
        folder, began = self.target.folder, uptime()
        record = latest(folder)[0]
        awaited = self.awaited if self.awaited.origin else Awaited.of(record)
        if record and record.scheduled:
            return _watch_slurm(replace(self, awaited=awaited))
        while True:
            standby, record, waited = standby_file.read(folder), latest(folder)[0], uptime() - began
            # A keeper that waits ends just after it has started the one that runs the job.
            over = record is None or (self._is_over(record) and (not record.waiting or latest(folder)[0] == record))
            over = over and not (standby and standby.alive and self._awaits_heal(standby, record))
            over = over or awaited.is_replaced_by(record)
            news = record and 0 < self.output_after <= waited and self.has_news(record)
            if over or news or waited >= self.longest or controller_left():
                break
            time.sleep(min(_POLL_SECONDS + waited / 50, 0.5))
        view = view_of(folder, self.target.host)
        over = over and (awaited.is_replaced_by(record) or not (view.runs and view.alive and not self.until_started))
        if view.record and not view.alive and not (view.record.outcome or view.record.waiting):
            with folder.locked():
                clear_remains(folder)
            view = view_of(folder, self.target.host)
        if view.record and not (view.is_kept or self.until_started):
            # A pending keeper stays a while for its controller, which may have been killed.
            notes.withdraw([note for note in notes.pending(folder) if note.launch == view.record.launch.id])
        return Round(with_progress(view) if over else view, over, awaited, *self.output(record))

    def _is_over(self, record: Record) -> bool:
        if self.only_master and record.launch.master.host != self.target.host and not record.waiting:
            return True
        if self.until_started or not record.settings.runs or is_kept(record):
            return not is_kept(record) or (self.until_started and record.is_under_way)
        return not any(self._runs_alive(record))

    def _awaits_heal(self, standby: StandbyRecord, record: Record | None) -> bool:
        """Whether the node's standby keeps the wait open, though its keeper does not."""
        launch, host = standby.launch, self.target.host
        if self.until_started:
            is_running = record and record.launch.id == launch.id and record.is_under_way and is_kept(record)
            return host in launch.hosts and not is_running
        return not self.only_master or launch.master.host == host

    def _runs_alive(self, record: Record) -> Iterator[bool]:
        """A sweep's keeper ends with its last start. So the latest runs come first, as the likeliest to go on."""
        folder = self.target.folder
        for entry in reversed(list(journal.placements(folder).values())):
            if self.target.host in entry.hosts:
                own = latest(folder.sibling(sweep.name_of(record.settings.name, entry.run)))[0]
                yield own is not None and is_kept(own)

    def has_news(self, record: Record) -> bool:
        log = record.node.log or ""
        return os.path.exists(log) and os.path.getsize(log) > (self.cursor.offset if log == self.cursor.log else 0)

    def output(self, record: Record | None) -> tuple[tuple[str, ...], Cursor]:
        speaks = record and (record.scheduled or record.launch.master.host == self.target.host)
        if not (self.output_after and record and record.node.log and speaks):
            return (), self.cursor
        cursor, log = self.cursor, record.node.log
        lines, offset = last_lines(cursor.log, _LINES_A_ROUND, cursor.offset) if cursor.log else ((), 0)
        if cursor.log != log:
            unseen = range(cursor.attempt + 1 if cursor.log else record.launch.first_attempt, record.attempt)
            if unseen:
                lines += (f"[attempts left out here: {name_some(list(map(str, unseen)))}; see logs_attempt]",)
            if unseen or cursor.log:
                lines += (heading_of(self.target.folder, record.attempt),)
            later, offset = last_lines(log, _LINES_A_ROUND, 0)
            lines += later
        return lines, Cursor(log, offset, attempt=record.attempt)


def _watch_slurm(watching: Watch) -> Round:
    """The records are read often, and Slurm is asked seldom."""
    from .._backends.slurm.login import LOGIN  # noqa: PLC0415 - only a Slurm job pays for compiling it

    folder, host = watching.target.folder, watching.target.host
    began, asked_at = uptime(), watching.cursor.asked_at
    while True:
        waited = uptime() - began
        LOGIN.leave_alone()
        seen = view_of(folder, host, history=False)
        record, last = seen.record, waited >= watching.longest or controller_left()
        ended_for = time.time() - (record.ended_at or 0) if record and not seen.alive else float("inf")
        if last or not asked_at or uptime() - asked_at >= min(1 + max(ended_for, 0) / 3, _ASK_SLURM_EVERY):
            LOGIN.look_again()
            seen, asked_at = view_of(folder, host), uptime()
            record = seen.record
            over = record is None or not seen.alive or (watching.until_started and record.state is State.RUNNING)
            over = over or watching.awaited.is_replaced_by(record)
        else:
            over = False
        if over or last or (record and 0 < watching.output_after <= waited and _has_news(watching, seen)):
            lines, cursor = _output(watching, seen)
            return Round(
                with_progress(seen) if over else seen, over, watching.awaited, lines, replace(cursor, asked_at=asked_at)
            )
        time.sleep(min(0.2 + waited / 20, 2))


def _progress(view: NodeView) -> str:
    return ", ".join(f"{run} {each.record.state.value}" for run, each in view.runs.items())


def _has_news(watching: Watch, view: NodeView) -> bool:
    return _progress(view) != watching.cursor.log if view.runs else bool(view.record and watching.has_news(view.record))


def _output(watching: Watch, view: NodeView) -> tuple[tuple[str, ...], Cursor]:
    if view.runs:
        is_new = watching.output_after and _has_news(watching, view)
        return (_progress(view),) if is_new else (), Cursor(_progress(view))
    return watching.output(view.record)
