"""Where a job's time has gone since the user launched it. Pure.

One record holds all that this takes, so `status`, an alert and the report agree, whichever nodes they can ask.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Dict, Optional

from .record import Earlier, PastAttempt, Record
from .repetition import redone
from .steps import Steps

USES = ("training", "redone", "startup", "restarts", "hangs", "waiting")
_MOST_ATTEMPTS = 10
_INCOMPARABLE = Steps("", 0, 0, rises=False)

TimeSpent = Dict[str, Optional[float]]
"""Seconds by use. Where `redone` is None, `training` includes it."""


def time_spent(record: Record) -> TimeSpent | None:
    earlier = record.earlier or Earlier(is_whole=record.is_first)
    last = PastAttempt.of(record)
    attempts = [*earlier.all, last]
    if not (earlier.is_whole and _knows_its_time(record) and any(past.spent for past in attempts)):
        return None
    spent: Counter[str] = Counter()
    for past in attempts:
        spent.update(_spent(past))
    end = last.started_at + sum(last.spent.values()) if last.started_at and last.spent else last.ended_at
    between = (end or last.started_at or record.created_at) - earlier.began_at if earlier.began_at else 0
    again = redone(attempts)
    known = {**spent, "restarts": max(between - sum(spent.values()), 0)}
    known.update(training=max(spent["training"] - (again or 0), 0), redone=spent["redone"] + (again or 0))
    return {use: None if use == "redone" and again is None else round(float(known.get(use, 0)), 1) for use in USES}


def goodput(spent: TimeSpent | None) -> float | None:
    if not spent or spent["redone"] is None or not any(spent.values()):
        return None
    return round((spent["training"] or 0) / sum(seconds or 0 for seconds in spent.values()), 3)


def carried_on(record: Record) -> Earlier:
    """What the attempt after this record's has behind it."""
    earlier = record.earlier or Earlier(is_whole=False)
    older, attempts = earlier.older, (*earlier.attempts, PastAttempt.of(record))
    if len(attempts) > _MOST_ATTEMPTS:
        older, attempts = _joined(older, attempts[0]) if older else attempts[0], attempts[1:]
    is_whole = earlier.is_whole and _knows_its_time(record)
    return Earlier(attempts, older, earlier.began_at or record.started_at, is_whole)


def _knows_its_time(record: Record) -> bool:
    """A worker records the master's figures only when the attempt ends."""
    is_master = record.is_whole or record.node.host == record.launch.master.host
    return is_master or record.outcome is not None or record.started_at is None


def _spent(past: PastAttempt) -> dict[str, float]:
    return past.spent or {"startup": past.ended_at - past.started_at if past.started_at and past.ended_at else 0}


def _joined(first: PastAttempt, second: PastAttempt) -> PastAttempt:
    """Two attempts as one, so that a record does not grow with their number."""
    spent, again = Counter(_spent(first)), redone([first, second])
    spent.update(_spent(second))
    spent.update({"training": -(again or 0), "redone": again or 0})
    start, end = first.steps, second.steps
    steps = end or start
    if start and end:
        start = min(start, end, key=lambda each: each.first)
        steps = replace(start, last=end.last, after=end.after, count=start.count + end.count)
        steps = replace(steps, seconds=start.seconds + end.seconds)
    has_figures = bool(first.spent or second.spent)
    joined = replace(first, spent=dict(spent), steps=_INCOMPARABLE if again is None else steps)
    return joined if has_figures else replace(first, started_at=1, ended_at=1 + spent["startup"])
