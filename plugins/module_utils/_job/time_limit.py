"""`job_time_limit`: how long a launch has run, over all its attempts, and whether that is enough. Pure."""

from __future__ import annotations

from .model import Cause, Kind
from .reasons import TIME_LIMIT
from .settings import Settings

_LONGEST_GAP, _GAPS_IN_LIMIT = 60.0, 50


class TimeLimit:
    """Counts from the first start of the ranks on this keeper or in this allocation. The times are of one clock."""

    def __init__(self, settings: Settings, ran: float) -> None:
        """`ran` is what earlier heals or allocations have used."""
        self._limit: float = settings.value("job_time_limit") or 0
        self._before = self.ran = self.noted = ran
        """`noted` follows `ran` in steps, so that a running job's record is seldom written for it."""
        self._since: float | None = None

    def tick(self, now: float, *, has_started: bool) -> None:
        if self._since is None and has_started and self._limit:
            self._since = now
        if self._since is not None:
            self.ran = self._before + now - self._since
        if self.ran - self.noted >= min(_LONGEST_GAP, self._limit / _GAPS_IN_LIMIT):
            self.noted = self.ran

    @property
    def cause(self) -> Cause | None:
        """Set once the time is up."""
        if not self._limit or self.ran < self._limit:
            return None
        summary = f"the job has run for job_time_limit ({self._limit:.10g} s)"
        return Cause(Kind.UNFINISHED, summary, reason=TIME_LIMIT, remedy="Launch it again to go on for as long again.")
