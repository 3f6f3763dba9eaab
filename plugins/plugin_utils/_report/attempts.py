"""From every node's runs to one account of each attempt. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils._job.model import Cause, State
from ...module_utils._job.result import Job
from ...module_utils._operations.digest import MOST_ATTEMPTS, Digested, Ending, NodeAttempt

_NEW_RUN = "new run"


@dataclass(frozen=True)
class AttemptSummary:
    part: str
    attempt: int
    began_by: str
    """A launch, a restart, a heal, or a new run: a launch with other settings."""
    state: State
    cause: Cause | None
    created_at: float
    started_at: float | None
    ended_at: float
    runs: dict[str, NodeAttempt]
    run_number: int = 1
    """Goes up with each new run."""
    span: tuple[int | None, int | None] = (None, None)
    """The first and the last step."""

    @property
    def title(self) -> str:
        return f"{self.part}, attempt {self.attempt}" if self.part else f"Attempt {self.attempt}"

    @property
    def failed(self) -> bool:
        return self.cause is not None or self.state is State.LOST

    @property
    def lost_at(self) -> float | None:
        """When the node whose loss has ended the attempt was last heard from."""
        return max((each.lost_at for each in self.runs.values() if each.lost_at), default=None)

    @property
    def running_seconds(self) -> float:
        return max(self.ended_at - self.started_at, 0) if self.started_at else 0

    @property
    def traced(self) -> NodeAttempt | None:
        """The run of the lowest rank that printed numbers."""
        return min((each for each in self.runs.values() if each.curves.values), key=lambda s: s.rank or 0, default=None)

    @property
    def ending(self) -> Ending | None:
        """The log of the node at fault, or else of the first that has one."""
        endings = [each.ending for each in self.runs.values() if each.ending and each.ending.lines]
        return min(endings, key=lambda ending: not (self.cause and self.cause.host == ending.host), default=None)


def summarise(job: Job, digests: Mapping[str, Digested]) -> list[AttemptSummary]:
    """Oldest first."""
    grouped: dict[tuple[int, str], dict[str, NodeAttempt]] = {}
    for host in dict.fromkeys([*job.record.launch.hosts, *digests]):
        for run in digests[host].runs if host in digests else ():
            grouped.setdefault((run.past.attempt, run.part), {})[run.node.host] = run
    summaries: list[AttemptSummary] = []
    earlier: dict[str, NodeAttempt] = {}
    numbers: Counter[str] = Counter()
    for attempt, part in sorted(grouped, key=lambda key: key[0])[-MOST_ATTEMPTS:]:
        runs = grouped[attempt, part]
        best = max(runs.values(), key=lambda each: each.past.authority)
        is_latest = attempt == job.record.attempt and not part
        state, cause = (job.state, job.cause) if is_latest else (best.past.state, best.past.cause)
        created = min(each.created_at for each in runs.values())
        started = min((each.past.started_at for each in runs.values() if each.past.started_at), default=None)
        ended = max(created, *(each.last_seen for each in runs.values()))
        began_by = _began_by(best, earlier[part]) if part in earlier else "launch" if attempt == 1 else ""
        numbers[part] += began_by == _NEW_RUN
        summary = AttemptSummary(part, attempt, began_by, state, cause, created, started, ended, runs)
        summaries.append(replace(summary, run_number=numbers[part] + 1, span=best.past.span))
        earlier[part] = best
    return summaries


def wall_seconds(summaries: Sequence[AttemptSummary]) -> float:
    return max(each.ended_at for each in summaries) - min(each.created_at for each in summaries) if summaries else 0


def running_share(summaries: Sequence[AttemptSummary]) -> float:
    """Time in which several folds ran counts once."""
    running = counted_until = 0.0
    for start, end in sorted((each.started_at, each.ended_at) for each in summaries if each.started_at):
        running += max(end - max(start, counted_until), 0)
        counted_until = max(counted_until, end)
    wall = wall_seconds(summaries)
    return min(running / wall, 1) if wall else 0


def _began_by(run: NodeAttempt, earlier: NodeAttempt) -> str:
    if earlier.past.origin != run.past.origin:
        return "launch" if earlier.settings == run.settings else _NEW_RUN
    return "restart" if earlier.launch == run.launch else "heal"
