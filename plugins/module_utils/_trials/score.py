"""A series of trials, and its score by MLPerf's rule. Pure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Optional, Tuple

from .._job.codec import encode
from .._job.model import State

# MLPerf scores this one from 40 runs, less four at each end.
_DROPPED_AT_EACH_END = {"unet3d": 4}


@dataclass(frozen=True)
class Trial:
    state: State = State.PENDING
    time: Optional[float] = None
    """Seconds from `run_start` to `run_stop`, for a trial that has succeeded."""
    log: Optional[str] = None
    reason: Optional[str] = None
    exit_code: Optional[int] = None
    started_at: Optional[float] = None
    ended_at: Optional[float] = None


@dataclass(frozen=True)
class Series:
    benchmark: str
    system: str
    trials: Tuple[Trial, ...]

    def with_trial(self, number: int, trial: Trial) -> Series:
        return replace(self, trials=(*self.trials[: number - 1], trial, *self.trials[number:]))

    def ended(self) -> Series:
        """Once nothing runs any more."""
        trials = (replace(trial, state=State.STOPPED) if trial.state.active else trial for trial in self.trials)
        return replace(self, trials=tuple(trials))

    @property
    def score(self) -> tuple[float | None, str | None]:
        """The mean of the times, less the fastest and the slowest; or why there is none."""
        dropped, count = _DROPPED_AT_EACH_END.get(self.benchmark, 1), len(self.trials)
        failed, times = self._numbers(State.FAILED), sorted(t.time for t in self.trials if t.time is not None)
        if len(failed) > dropped:
            return None, f"trials {', '.join(failed)} failed, and MLPerf's rule allows {dropped}"
        if self._numbers(State.STOPPED):
            return None, "the series was stopped"
        if self._numbers(State.PENDING, State.RUNNING):
            return None, "the series has not ended"
        if count - len(times) > dropped:
            return None, f"only {len(times)} of {count} trials logged a run_start and a run_stop"
        if count <= 2 * dropped:
            return None, f"a score takes at least {2 * dropped + 1} trials"
        counted = times[dropped : count - dropped]  # a trial without a time is among the slowest
        return sum(counted) / len(counted), None

    @property
    def has_succeeded(self) -> bool:
        return self.score[0] is not None or len(self._numbers(State.SUCCEEDED)) == len(self.trials)

    def as_result(self) -> dict[str, Any]:
        score, reason = self.score
        return {**encode(self), "score": score, "score_reason": reason}

    def _numbers(self, *states: State) -> list[str]:
        return [str(number) for number, trial in enumerate(self.trials, 1) if trial.state in states]
