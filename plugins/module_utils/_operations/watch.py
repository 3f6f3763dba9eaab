"""Waiting on a node for a job to start or to end, for one round."""

from __future__ import annotations

import contextlib
import os
import time
from dataclasses import dataclass
from typing import Tuple

from .._job.codec import FormatError
from .._job.record import NodeView, Record
from .._node.processes import uptime
from .base import Operation, Target, controller_left
from .look import is_kept, latest, view_of
from .stop import clear_remains
from .tail import last_lines

_LINES_A_ROUND = 40
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Cursor:
    log: str = ""
    offset: int = 0
    asked_at: float = 0
    """When Slurm was last asked."""


@dataclass(frozen=True)
class Round:
    view: NodeView
    over: bool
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

    def perform(self) -> Round:
        folder, began = self.target.folder, uptime()
        record = latest(folder)[0]
        if record and record.scheduled:
            from .._slurm.manage import watch  # noqa: PLC0415 - only a Slurm job pays for compiling it

            return watch(self)
        while True:
            record, waited = latest(folder)[0], uptime() - began
            over = record is None or self._is_over(record)
            news = record and 0 < self.output_after <= waited and self.has_news(record)
            if over or news or waited >= self.longest or controller_left():
                break
            time.sleep(min(_POLL_SECONDS + waited / 50, 0.5))
        view = view_of(folder, self.target.host)
        if view.record and not view.alive and not view.record.outcome:
            with folder.locked():
                clear_remains(folder)
            view = view_of(folder, self.target.host)
        return Round(view, over, *self.output(record))

    def _is_over(self, record: Record) -> bool:
        if self.only_master and record.launch.master.host != self.target.host:
            return True
        return not is_kept(record) or (self.until_started and record.settled)

    def has_news(self, record: Record) -> bool:
        log = record.node.log or ""
        return os.path.exists(log) and os.path.getsize(log) > (self.cursor.offset if log == self.cursor.log else 0)

    def output(self, record: Record | None) -> tuple[tuple[str, ...], Cursor]:
        speaks = record and (record.scheduled or record.launch.master.host == self.target.host)
        if not (self.output_after and record and record.node.log and speaks):
            return (), self.cursor
        lines, offset = last_lines(self.cursor.log or record.node.log, _LINES_A_ROUND, self.cursor.offset)
        if self.cursor.log and self.cursor.log != record.node.log:
            later, offset = last_lines(record.node.log, _LINES_A_ROUND)
            lines = (*lines, f"--- attempt {record.attempt}{self._why(record)} ---", *later)
        return lines, Cursor(record.node.log, offset)

    def _why(self, record: Record) -> str:
        """The lines before a restart are the master's, and often only an echo of the cause."""
        with contextlib.suppress(FormatError, OSError):
            outcome = self.target.folder.load(record.attempt - 1).outcome
            if outcome and outcome.cause:
                return f", after {outcome.cause.host or 'the job'}: {outcome.cause.summary}"
        return ""
