"""What is known of a job, or of a sweep's run, that has no record of its own yet. Pure."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Sequence

from . import sweep
from .model import Cause, Kind, Launch, Outcome, State, name_some
from .record import NodeView, Placement, Record, Waiting
from .self_healing import is_quorum

HANDED_OVER = Outcome(State.STOPPED, final=False)
"""How a waiting agent ends when nothing is left to start. It is no verdict: the started jobs give theirs."""
AGAIN = "Launch it again."
WENT_DOWN = "the job was waiting when its agent or its node went down"


def launch_of(queued: Launch, run: str, attempt: int) -> Launch:
    """A sweep's run is a launch of its own, so that a stop of one binds no other. A single job's run is ''."""
    own = f"{queued.id}-{run}"
    return replace(queued, id=own, origin=own, first_attempt=attempt) if run else queued


def candidates(queued: Launch) -> list[str]:
    """The members that may get ranks. The others only watch the jobs of `job_after`, which a heal has no need of."""
    return [host for host in queued.hosts if queued.heals or host in queued.pool]


def record_of(queued: Record, run: str, placement: Placement | None) -> Record | None:
    """From the agent's record, and what the journal says of the run. None if it has been cleaned."""
    waiting = queued.waiting or Waiting()
    attempt = waiting.attempts.get(run, 0)
    placement = placement if placement and placement.attempt >= attempt else None
    if placement.is_cleaned if placement else not attempt:
        return None
    attempt = placement.attempt if placement else attempt
    placement = placement if placement and (placement.hosts or placement.is_over) else None  # else it waits again
    outcome = placement.outcome if placement else queued.verdict
    is_waiting = not (outcome or (placement and placement.is_over))
    return replace(
        queued,
        attempt=attempt,
        launch=launch_of(queued.launch, run, attempt),
        settings=sweep.settings_of(queued.settings, run) if run else queued.settings,
        output_dir="" if run else queued.output_dir,
        state=outcome.state if outcome else State.PENDING,
        outcome=outcome,
        keeper=queued.keeper if is_waiting else None,
        waiting=replace(waiting, attempts={}, why="" if placement else waiting.why, placement=placement),
    )


def later(one: Placement | None, other: Placement) -> Placement:
    """Within an attempt a clean outranks a stop, and that outranks whatever the agents have found.

    Until a start is over, it is not sure which hosts were chosen, so all that were voted for count.
    """

    def rank(each: Placement) -> tuple[int, ...]:
        is_stopped = each.outcome is not None and each.outcome.state is State.STOPPED
        return each.attempt, each.is_cleaned, is_stopped, each.is_over, each.outcome is not None

    best, worse = (one, other) if one and rank(one) > rank(other) else (other, one)
    if worse is None or worse.attempt < best.attempt or (best.is_over and best.hosts):
        return best
    return replace(best, hosts=tuple(dict.fromkeys([*best.hosts, *worse.hosts])))


def unreached_quorum(launch: Launch, views: Sequence[NodeView]) -> tuple[str, ...]:
    """The hosts of a waiting job that cannot be asked, if they are enough to start it without the others."""
    for record in (view.record for view in views if view.record and view.record.launch.id == launch.id):
        placement, outcome = record.waiting and record.waiting.placement, record.outcome
        is_stopped = outcome == Outcome(State.STOPPED)  # which each node does by itself
        if not is_stopped and ((outcome and outcome.by_master) or (placement and placement.is_over)):
            return ()
    reached = {view.host for view in views if not view.unreachable}
    return () if is_quorum(launch, reached) else tuple(host for host in launch.hosts if host not in reached)


def judge(own: Sequence[NodeView], views: Sequence[NodeView]) -> tuple[State, Cause | None, tuple[str, ...]]:
    """The state, its cause, and the hosts that may have processes. `own` have the waiting record, the master first."""
    records = [view.record for view in own if view.record]
    lines = [each.waiting.placement for each in records if each.waiting and each.waiting.placement]
    placement = functools.reduce(later, lines) if lines else None
    placed, by_host = placement.hosts if placement else (), {view.host: view for view in views}
    silent = tuple(host for host in placed if host in by_host and by_host[host].unreachable)
    verdicts = [each.verdict for each in records if each.verdict and not (placed and not _is_placed(each))]
    # The others go on without an agent that has left by itself.
    is_alive = any(view.alive for view in own)
    verdict = next((each for each in verdicts if each.by_master), None if is_alive else next(iter(verdicts), None))
    if any(view.stopped for view in own):
        return State.STOPPED, None, silent
    if verdict:
        return verdict.state, verdict.cause, silent
    if is_alive or (placed and by_host.keys().isdisjoint(placed)):
        return State.PENDING, None, silent
    if placed:
        summary = "the node cannot be reached" if silent else "the node has no record of it"
        remedy = "Check that node, then launch the job again."
        cause = Cause(Kind.LOST, f"it was started on {name_some(placed)}, and {summary}", (*silent, *placed)[0])
        return State.LOST, replace(cause, remedy=remedy), silent
    return State.LOST, Cause(Kind.LOST, WENT_DOWN, records[0].launch.master.host, remedy=AGAIN), ()


def _is_placed(record: Record) -> bool:
    return bool(record.waiting and record.waiting.placement)
