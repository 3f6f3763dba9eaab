"""What follows an attempt under Slurm. Pure: the counts come from the records, so they survive a requeue."""

from __future__ import annotations

import os
import signal
from dataclasses import dataclass, replace
from enum import Enum
from typing import Sequence

from ..._job.model import Cause, Kind, Outcome, State, name_some
from ..._job.record import PastAttempt
from ..._job.settings import Settings
from ..._keeper.coordinator.budget import Budget
from .request import SlurmRequest

INTERRUPTED = "interrupted"

# timeout(1)'s code, and TERM as a shell and as the kernel report it.
_REQUEUE_CODES = (124, 128 + signal.SIGTERM, -signal.SIGTERM)


class Way(Enum):
    END = "end"
    HERE = "here"
    """Another attempt in this allocation, which spares a crashed job the queue."""
    QUEUE = "queue"


@dataclass(frozen=True)
class NextStep:
    outcome: Outcome
    way: Way
    wait: float = 0


def interruption(why: str) -> Cause:
    return Cause(Kind.UNFINISHED, why, reason=INTERRUPTED)


def with_failed_nodes(cause: Cause, failed: Sequence[str]) -> Cause:
    """Slurm says that a node has failed, but not which."""
    return replace(cause, host=failed[0], summary=f"Slurm has lost {name_some(failed)}") if failed else cause


def decide(
    settings: Settings,
    earlier: Sequence[PastAttempt],
    cause: Cause | None,
    lasted: float,
    *,
    old_done_file: bool = False,
) -> NextStep:
    """For an attempt that neither succeeded nor was stopped. With no cause, it only lacks its done file."""
    budget, most = Budget(settings), SlurmRequest.of(settings).max_requeues
    for past in earlier:
        ran = (past.ended_at or 0) - (past.started_at or past.ended_at or 0)
        if past.cause and past.cause.kind is Kind.UNFINISHED and not _is_requeue(past.cause):
            budget.after_unfinished(None, ran, old_done_file=old_done_file)
        elif past.cause and not _is_requeue(past.cause):
            budget.after_failure(past.cause, ran)
    if cause is None:
        outcome = budget.after_unfinished(None, lasted, old_done_file=old_done_file)
        return NextStep(outcome, Way.END if outcome.final else Way.QUEUE)
    if cause.exit_code in _REQUEUE_CODES and cause.exit_code not in settings.no_retry_codes:
        cause = replace(cause, kind=Kind.UNFINISHED, reason=INTERRUPTED, remedy="", detail="")
    if not _is_requeue(cause):
        outcome, wait = budget.after_failure(cause, lasted)
        return NextStep(outcome, Way.END if outcome.final else Way.HERE, wait)
    if requeues(earlier) >= most:
        remedy = f"It has been requeued {most} times, which is sbatch_max_requeues. Launch it again to go on."
        return NextStep(Outcome(State.FAILED, replace(cause, remedy=remedy)), Way.END)
    state = State.LOST if cause.kind is Kind.LOST else State.STOPPED
    return NextStep(Outcome(state, replace(cause, remedy="It was queued again."), final=False), Way.QUEUE)


def exit_code(verdict: Outcome | None, *, has_successor: bool = False) -> int:
    """The batch script's. One that hands over to a successor must not release jobs that wait for it with afterok."""
    if verdict is None:
        return os.EX_TEMPFAIL if has_successor else 0
    if verdict.state is State.SUCCEEDED:
        return 0
    code = verdict.cause.exit_code if verdict.cause else None
    return code if code and code > 0 else 1


def requeues(attempts: Sequence[PastAttempt]) -> int:
    return sum(_is_requeue(past.cause) for past in attempts if past.cause)


def _is_requeue(cause: Cause) -> bool:
    return cause.kind is Kind.LOST or cause.reason == INTERRUPTED
