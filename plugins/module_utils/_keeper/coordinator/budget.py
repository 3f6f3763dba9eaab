"""Whether an attempt that has ended is followed by another, and how soon."""

from __future__ import annotations

from dataclasses import replace

from ..._job.model import Cause, Kind, Outcome, State
from ..._job.reasons import GPU_LOST, USAGE, Origin
from ..._job.settings import Settings

QUICK_DEATH = 30.0
BACKOFF = (0.0, 0.0, 5.0, 15.0, 45.0)
"""The wait after each quick death in a row. One more, and the job is given up."""
IDLE_RUNS = 3
"""So many quick exits in a row beside an old done file mean that the program takes its work for finished."""


class Budget:
    def __init__(self, settings: Settings, *, has_standbys: bool = False, restarts: int = 0) -> None:
        self._settings, self._has_standbys = settings, has_standbys
        self._restarts = restarts
        self._continuations = self._quick_deaths = self._idle_runs = 0

    def after_failure(self, cause: Cause, lasted: float) -> tuple[Outcome, float]:
        """The attempt's outcome, and the seconds to wait before the next."""
        settings = self._settings
        self._quick_deaths = self._quick_deaths + 1 if lasted < QUICK_DEATH else 0
        if cause.kind is Kind.FATAL or cause.reason in (USAGE, GPU_LOST) or not settings.max_restarts:
            return Outcome(State.FAILED, cause), 0
        if self._has_standbys and cause.origin is Origin.NODE:  # they replace that node
            return Outcome(State.FAILED, cause), 0
        if self._restarts >= settings.max_restarts:
            return _given_up(cause, f"job_max_restarts ({settings.max_restarts}) is used up."), 0
        if cause.exit_code in settings.no_retry_codes:
            return _given_up(cause, f"job_no_retry_codes has {cause.exit_code}, so it was not restarted."), 0
        if self._quick_deaths > len(BACKOFF):
            why = f"It died within {QUICK_DEATH:g} s {self._quick_deaths} times in a row, so it was given up."
            return _given_up(cause, why), 0
        self._restarts += 1
        return Outcome(State.FAILED, cause, final=False), BACKOFF[max(self._quick_deaths - 1, 0)]

    def after_unfinished(self, master: str | None, lasted: float, *, old_done_file: bool) -> Outcome:
        """Every rank exited with 0, but the done file has not been written since the launch."""
        self._quick_deaths = 0
        summary = f"every rank exited with 0, but the job has not written {self._settings.done_file}"
        self._idle_runs = self._idle_runs + 1 if old_done_file and lasted < QUICK_DEATH else 0
        if old_done_file:
            summary += " again: that file is from before this launch"
        if self._idle_runs >= IDLE_RUNS:
            remedy = f"It exited at once {IDLE_RUNS} times in a row. To train anew, set job_fresh=true."
            return Outcome(State.FAILED, Cause(Kind.UNFINISHED, summary, host=master, remedy=remedy))
        if self._continuations >= self._settings.max_continuations:
            remedy = f"It went on {self._continuations} times. Check job_done_file, or raise job_max_continuations."
            return Outcome(State.FAILED, Cause(Kind.UNFINISHED, summary, host=master, remedy=remedy))
        self._continuations += 1
        return Outcome(State.STOPPED, Cause(Kind.UNFINISHED, summary, host=master, remedy="It went on."), final=False)


def _given_up(cause: Cause, why: str) -> Outcome:
    return Outcome(State.FAILED, replace(cause, remedy=f"{cause.remedy} {why}".strip()))
