"""How `folds_parallel` and `job_sweep_parallel` are kept with no process watching. Pure.

Runs are dealt into that many lanes. A lane is a job name, and Slurm's `singleton` dependency runs one job of a name at
a time. Unlike an array's throttle, that also holds across chains of jobs and across submissions.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Sequence

from .client import Entry, Queue


def is_lane(name: str, group: str) -> bool:
    return bool(group and re.fullmatch(rf"{re.escape(group)}\.lane-[0-9]+", name))


def deal(group: str, parallel: int, count: int, queued: Sequence[Entry]) -> list[str]:
    """A lane for each of `count` new runs, the emptiest first."""
    names = [f"{group}.lane-{number}" for number in range(1, parallel + 1)]
    load = {name: len({entry.launch for entry in queued if entry.active and entry.name == name}) for name in names}
    dealt = []
    for _run in range(count):
        dealt.append(min(names, key=load.__getitem__))
        load[dealt[-1]] += 1
    return dealt


def rebalance(group: str, parallel: int, queued: Sequence[Entry]) -> list[Entry]:
    """The active jobs, where each that waits behind another has the name of its lane under a new limit."""
    active = [entry for entry in queued if entry.active]
    jobs = Counter(entry.launch for entry in active)
    behind = [entry for entry in active if _is_behind(entry) and is_lane(entry.name, group) and jobs[entry.launch] == 1]
    staying = [entry for entry in active if entry not in behind]
    return staying + [
        replace(each, name=lane) for each, lane in zip(behind, deal(group, parallel, len(behind), staying))
    ]


def _is_behind(entry: Entry) -> bool:
    return (entry.state, entry.reason) == ("PENDING", "Dependency")


def refill(queue: Queue, group: str, ending: str) -> tuple[str, str] | None:
    """When a run leaves its lane empty: a job that waits behind another run, and that lane's name."""
    lane = next((entry.name for entry in queue.of(ending) if is_lane(entry.name, group)), None)
    others = [
        entry for entry in queue.entries if entry.active and entry.launch != ending and is_lane(entry.name, group)
    ]
    if lane is None or any(entry.name == lane for entry in others):
        return None
    for entry in others:
        alone = sum(each.launch == entry.launch for each in others) == 1
        has_company = any(each.name == entry.name and each.launch != entry.launch for each in others)
        if _is_behind(entry) and alone and has_company:
            return entry.job_id, lane
    return None
