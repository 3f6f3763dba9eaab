"""Waiting on a node for a job to start or to end, for one round."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, replace
from typing import Tuple

from .._agent import notes
from .._backends.base import WaitGoal
from .._backends.registry import backend_for
from .._job.model import State, name_some
from .._job.record import Awaited, NodeView, Record
from .._node.processes import uptime
from .._node.records import latest
from .._node.tail import last_lines
from .base import Operation, Target, controller_left
from .follow import heading_of
from .look import with_progress, with_written

_LINES_A_ROUND = 1000


@dataclass(frozen=True)
class Cursor:
    log: str = ""
    offset: int = 0
    asked_at: float = 0
    """As in `WaitGoal`."""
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
        backend = backend_for(record, folder, self.target.host)
        wait = WaitGoal(self.until_started, self.only_master, self.cursor.asked_at)
        while True:
            waited = uptime() - began
            is_last = waited >= self.longest or controller_left() or awaited.is_replaced_by(record)
            polled, over = backend.poll(wait, is_last=is_last)
            record = polled.record
            if over or is_last or (0 < self.output_after <= waited and self._has_news(polled)):
                break
            time.sleep(min(backend.pauses[0] * (1 + waited / 4), backend.pauses[1]))
        view, over = backend.end_round(wait, polled, over=over)
        over = over or (is_last and awaited.is_replaced_by(record))
        if view.record and not (view.is_kept or self.until_started):
            # The master's agent stays a while for its controller, which may have been killed.
            notes.withdraw([note for note in notes.pending(folder) if note.launch == view.record.launch.id])
        lines, cursor = self._news_of_runs(polled) if polled.runs else self.output(record)
        view = with_progress(view) if over else view
        view = with_written(view, folder) if over and not view.alive else view
        return Round(view, over, awaited, lines, replace(cursor, asked_at=wait.asked_at))

    def _has_news(self, view: NodeView) -> bool:
        if view.runs:
            return bool(self._news_of_runs(view)[0])
        log = (view.record and view.record.node.log) or ""
        return os.path.exists(log) and os.path.getsize(log) > (self.cursor.offset if log == self.cursor.log else 0)

    def _news_of_runs(self, view: NodeView) -> tuple[tuple[str, ...], Cursor]:
        """One line with the runs of each state, if it has changed."""
        runs = {state: [run for run, each in view.runs.items() if each.record.state is state] for state in State}
        line = "; ".join(f"{state.value}: {name_some(names)}" for state, names in runs.items() if names)
        return (line,) if self.output_after and line != self.cursor.log else (), Cursor(line)

    def output(self, record: Record | None) -> tuple[tuple[str, ...], Cursor]:
        speaks = record and (record.is_whole or record.launch.master.host == self.target.host)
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
