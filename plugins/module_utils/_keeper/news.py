"""Which changes of a running attempt the user is told of."""

from __future__ import annotations

import os

from .._job.health import Condition
from .._job.record import Record
from .._job.repetition import started_over
from .logs.logfile import LogFile

STARTED_OVER = "started_over"


class News:
    """For one attempt, on the master."""

    def __init__(self) -> None:
        self._health = Condition.HEALTHY
        self._has_started_over = False
        self._checkpoint: tuple[str, float] | None = None

    def events(self, record: Record) -> list[str]:
        """Each change gives its event once."""
        found = {"health": self._of_health, STARTED_OVER: self._of_start, "checkpoint": self._of_checkpoint}
        return [event for event, is_due in found.items() if is_due(record)]

    def _of_health(self, record: Record) -> bool:
        """A hang, a straggler, and the recovery."""
        verdict = record.watched.health.verdict if record.watched else Condition.UNKNOWN
        if verdict in (self._health, Condition.UNKNOWN) or not record.settings.value("job_on_event_health"):
            return False
        self._health = verdict
        return not record.outcome

    def _of_start(self, record: Record) -> bool:
        is_due = not self._has_started_over and bool(started_over(record))
        self._has_started_over |= is_due
        return is_due

    def _of_checkpoint(self, record: Record) -> bool:
        """One that this attempt has saved. A further copy of it is no news."""
        given, newest = record.checkpoints.resumed, record.checkpoints.newest
        if not (newest and record.started_at and record.settings.value("job_on_event_checkpoint")):
            return False
        told, self._checkpoint = self._checkpoint, (newest.name, newest.time)
        return self._checkpoint not in (told, given and (given.name, given.time))


def log_started_over(record: Record) -> None:
    if record.node.log:
        log = LogFile(record.node.log)
        log.write(os.fsencode(f"[muster] {started_over(record)}\n"))
        log.close()
