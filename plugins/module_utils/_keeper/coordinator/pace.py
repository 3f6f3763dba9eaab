"""When an attempt's logged steps came. Pure, like the gang."""

from __future__ import annotations

from dataclasses import replace

from ..._job.steps import Steps
from ..logs.step_reader import most_telling

_PAUSE_SECONDS = 10.0


class Pace:
    def __init__(self) -> None:
        self._heard: dict[str, Steps] = {}
        self._steps: Steps | None = None
        self._first_at = self._last_at = 0.0
        self._trained_at_first = self._trained_at_last = 0.0

    def hear(self, host: str, steps: Steps, age: float, trained: float) -> bool:
        """`age` is the time since the ranks started, and `trained` the training in it that collectives have shown.

        Whether more than the last step has changed.
        """
        self._heard[host] = steps
        known, chosen = self._steps, most_telling(self._heard.values())
        if chosen is None or chosen == known:
            return False
        self._steps = chosen
        if known is None or (known.counter, known.first) != (chosen.counter, chosen.first):
            self._first_at, self._trained_at_first = max(age - chosen.seconds, 0), max(trained - chosen.seconds, 0)
        if known is None or known.last != chosen.last:
            self._last_at, self._trained_at_last = age, trained
        return known is None or _gist(known) != _gist(chosen)

    def steps(self, trained: float) -> Steps | None:
        """For a job with collectives."""
        before, after = min(self._trained_at_first, trained), max(trained - self._trained_at_last, 0)
        return self._steps and replace(self._steps, before=round(before, 1), after=round(after, 1))

    def without_collectives(self, age: float, *, has_stalled: bool) -> tuple[dict[str, float], Steps | None]:
        """Seconds by use, from the steps alone. Time since the last one is training until the next is overdue."""
        if self._steps is None:
            return {}, None
        stepping, since = self._last_at - self._first_at, max(age - self._last_at, 0)
        is_overdue = since > max(2 * stepping / max(self._steps.count - 1, 1), _PAUSE_SECONDS)
        pause = "hangs" if has_stalled else "waiting" if is_overdue else "training"
        spent = {"training": stepping, "startup": self._first_at, "hangs": 0.0, "waiting": 0.0}
        spent[pause] += since
        return spent, replace(self._steps, after=round(spent["training"] - stepping, 1))


def _gist(steps: Steps) -> tuple[object, ...]:
    return steps.counter, steps.first, steps.is_sure, steps.rises, min(steps.count, 3)
