"""Where a job's time has gone since the user launched it. Pure."""

from __future__ import annotations

from typing import Sequence

from .record import NodeView, PastAttempt, Record

USES = ("training", "startup", "restarts", "hangs", "waiting")


def time_spent(record: Record, history: Sequence[PastAttempt], clock: NodeView) -> dict[str, float] | None:
    """Seconds by use, or None where unknown. `clock` is the one node whose times of day are compared."""
    origin = record.launch.origin
    attempts = [past for past in history if past.origin == origin]
    timed = {past.attempt: past for past in (*clock.history, PastAttempt.of(record))}
    first, last = (timed.get(past.attempt) for past in (attempts[0], attempts[-1]))
    is_whole = attempts[0] is not history[0] or attempts[0].attempt in (1, record.launch.first_attempt)
    if not (is_whole and first and first.created_at and last and any(past.spent for past in attempts)):
        return None
    if any(past.started_at and not past.by_master and not past.spent for past in attempts[:-1]):
        return None  # only the master knew, and it is gone
    spent: dict[str, float] = dict.fromkeys(USES, 0.0)
    for past in attempts:
        own = timed.get(past.attempt, past)
        lasted = own.ended_at - own.started_at if own.started_at and own.ended_at else 0
        for use, seconds in (past.spent or {"startup": lasted}).items():
            spent[use] = spent.get(use, 0) + seconds
    began = first.started_at or first.created_at
    end = last.started_at + sum(last.spent.values()) if last.started_at and last.spent else last.ended_at
    spent["restarts"] = max((end or last.created_at or began) - began - sum(spent.values()), 0) * (len(attempts) > 1)
    return {use: round(seconds, 1) for use, seconds in spent.items()}


def goodput(spent: dict[str, float] | None) -> float | None:
    return round(spent["training"] / sum(spent.values()), 3) if spent and any(spent.values()) else None
