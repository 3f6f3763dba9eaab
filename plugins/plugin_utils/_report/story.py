"""From every node's stints to one account of each attempt. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...module_utils._job.model import Cause, State
from ...module_utils._job.result import Job
from ...module_utils._operations.digest import MOST_ATTEMPTS, Digested, Ending, Stint


@dataclass(frozen=True)
class Chapter:
    fold: str
    attempt: int
    began_by: str
    """A launch, a restart or a heal."""
    state: State
    cause: Cause | None
    created_at: float
    started_at: float | None
    ended_at: float
    stints: dict[str, Stint]

    @property
    def title(self) -> str:
        return f"Fold {self.fold}, attempt {self.attempt}" if self.fold else f"Attempt {self.attempt}"

    @property
    def failed(self) -> bool:
        return self.cause is not None or self.state is State.LOST

    @property
    def running_seconds(self) -> float:
        return max(self.ended_at - self.started_at, 0) if self.started_at else 0

    @property
    def traced(self) -> Stint | None:
        """The stint of the lowest rank that printed numbers."""
        return min((each for each in self.stints.values() if each.points), key=lambda s: s.rank or 0, default=None)

    @property
    def ending(self) -> Ending | None:
        """The log of the node at fault, or else of the first that has one."""
        endings = [each.ending for each in self.stints.values() if each.ending and each.ending.lines]
        return min(endings, key=lambda ending: not (self.cause and self.cause.host == ending.host), default=None)


def tell(job: Job, digests: Mapping[str, Digested]) -> list[Chapter]:
    """Oldest first."""
    grouped: dict[tuple[int, str], dict[str, Stint]] = {}
    for host in dict.fromkeys([*job.record.launch.hosts, *digests]):
        for stint in digests[host].stints if host in digests else ():
            grouped.setdefault((stint.past.attempt, stint.fold), {})[stint.node.host] = stint
    chapters: list[Chapter] = []
    earlier: dict[str, Stint] = {}
    for attempt, fold in sorted(grouped, key=lambda key: key[0])[-MOST_ATTEMPTS:]:
        stints = grouped[attempt, fold]
        best = max(stints.values(), key=lambda each: (each.past.by_master, each.past.cause is not None))
        is_latest = attempt == job.record.attempt and not fold
        state, cause = (job.state, job.cause) if is_latest else (best.past.state, best.past.cause)
        created = min(each.created_at for each in stints.values())
        started = min((each.past.started_at for each in stints.values() if each.past.started_at), default=None)
        ended = max(created, *(each.last_seen for each in stints.values()))
        began_by = _began_by(best, earlier[fold]) if fold in earlier else "launch" if attempt == 1 else ""
        chapters.append(Chapter(fold, attempt, began_by, state, cause, created, started, ended, stints))
        earlier[fold] = best
    return chapters


def wall_seconds(chapters: Sequence[Chapter]) -> float:
    return max(each.ended_at for each in chapters) - min(each.created_at for each in chapters) if chapters else 0


def running_share(chapters: Sequence[Chapter]) -> float:
    """Time in which several folds ran counts once."""
    running = counted_until = 0.0
    for start, end in sorted((each.started_at, each.ended_at) for each in chapters if each.started_at):
        running += max(end - max(start, counted_until), 0)
        counted_until = max(counted_until, end)
    wall = wall_seconds(chapters)
    return min(running / wall, 1) if wall else 0


def _began_by(stint: Stint, earlier: Stint) -> str:
    if earlier.past.origin != stint.past.origin:
        return "launch"
    return "restart" if earlier.launch == stint.launch else "heal"
