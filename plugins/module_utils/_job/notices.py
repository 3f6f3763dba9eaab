"""What the jobs on a node tell each other, whoever owns them: the GPUs that each holds or waits for. Pure.

Anybody on the node can post a notice, so one is a claim that is shown and respected, and never a command.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Collection, Iterable, Sequence, Tuple

from .model import name_some

FRONT = 0
"""The ticket with which a launch keeps the GPUs of the job that it replaces."""


def tag_of(launch: str) -> str:
    return hashlib.sha256(launch.encode()).hexdigest()[:10]


@dataclass(frozen=True)
class Notice:
    tag: str
    """Of its launch."""
    name: str = ""
    owner: str = ""
    engine: str = ""
    uid: int = -1
    since: int = 0
    ticket: int = -1
    """Its place among the jobs that wait, the same on all its nodes. -1 for a job that runs."""
    holds: Tuple[str, ...] = ()
    wants: Tuple[str, ...] = ()
    """The GPUs that it could use. None while something else than GPUs holds it back."""

    def __str__(self) -> str:
        return f"{self.name or 'a job'} of {self.owner or 'an unknown owner'}"


def ahead_of(own: Notice | None, notices: Iterable[Notice], gpus: Collection[str]) -> list[Notice]:
    """The jobs that wait for any of these GPUs and came first. Without a notice of its own, a job comes last."""
    ahead = {
        each.tag: each
        for each in notices
        if (own is None or (each.ticket, each.tag) < (own.ticket, own.tag)) and not set(each.wants).isdisjoint(gpus)
    }
    return sorted(ahead.values(), key=lambda each: (each.ticket, each.tag))


def available(own: Notice | None, notices: Sequence[Notice], gpus: Sequence[str]) -> tuple[str, ...]:
    """Those that no job holds and no earlier one waits for. All nodes agree on who is earlier, so none deadlock."""
    taken = {gpu for each in notices for gpu in each.holds}
    taken.update(gpu for each in ahead_of(own, notices, gpus) for gpu in each.wants)
    return tuple(gpu for gpu in gpus if gpu not in taken)


def holders(notices: Iterable[Notice], gpus: Collection[str]) -> list[Notice]:
    return list({each.tag: each for each in notices if not set(each.holds).isdisjoint(gpus)}.values())


def named(notices: Iterable[Notice]) -> str:
    return name_some([str(each) for each in notices], 3)
