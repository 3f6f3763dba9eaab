"""What is known of a job, or of a sweep's run, that has no record of its own yet. Pure."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from . import sweep
from .model import Cause, Kind, Launch, Outcome, State, name_some
from .record import NodeView, Placement, Record, Waiting

HANDED_OVER = Outcome(State.STOPPED, final=False)
"""How a waiting keeper ends when nothing is left to start. It is no verdict: the started jobs give theirs."""
AGAIN = "Launch it again."


def launch_of(queued: Launch, run: str, attempt: int) -> Launch:
    """A sweep's run is a launch of its own, so that a stop of one binds no other. A single job's run is ''."""
    own = f"{queued.id}-{run}"
    return replace(queued, id=own, origin=own, first_attempt=attempt) if run else queued


def record_of(queued: Record, run: str, placement: Placement | None) -> Record | None:
    """From the waiting keeper's record, and what the journal says of the run. None if it has been cleaned."""
    waiting = queued.waiting or Waiting()
    attempt = waiting.attempts.get(run, 0)
    placement = placement if placement and placement.attempt >= attempt else None
    if placement.is_cleaned if placement else not attempt:
        return None
    outcome = placement.outcome if placement else queued.verdict
    is_waiting = not (outcome or (placement and placement.is_over))
    attempt = placement.attempt if placement else attempt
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
    """Within an attempt a clean outranks a stop, and that outranks whatever the keeper has found."""

    def rank(each: Placement) -> tuple[int, ...]:
        is_stopped = each.outcome is not None and each.outcome.state is State.STOPPED
        return each.attempt, each.is_cleaned, is_stopped, each.is_over, each.outcome is not None

    return one if one and rank(one) > rank(other) else other


def judge(own: Sequence[NodeView], views: Sequence[NodeView]) -> tuple[State, Cause | None, tuple[str, ...]]:
    """The state, its cause, and the hosts that may have processes. `own` have the waiting record, the master first."""
    records = [view.record for view in own if view.record]
    placement = next((each.waiting.placement for each in records if each.waiting and each.waiting.placement), None)
    placed, by_host = placement.hosts if placement else (), {view.host: view for view in views}
    silent = tuple(host for host in placed if host in by_host and by_host[host].unreachable)
    verdict = next((each.verdict for each in records if each.verdict and not (placed and not _is_placed(each))), None)
    if any(view.stopped for view in own):
        return State.STOPPED, None, silent
    if verdict:
        return verdict.state, verdict.cause, silent
    if any(view.alive for view in own) or (placed and by_host.keys().isdisjoint(placed)):
        return State.PENDING, None, silent
    if placed:
        summary = "the node cannot be reached" if silent else "the node has no record of it"
        remedy = "Check that node, then launch the job again."
        cause = Cause(Kind.LOST, f"it was started on {name_some(placed)}, and {summary}", (*silent, *placed)[0])
        return State.LOST, replace(cause, remedy=remedy), silent
    summary = "the job was waiting when its keeper or its node went down"
    return State.LOST, Cause(Kind.LOST, summary, records[0].launch.master.host, remedy=AGAIN), ()


def _is_placed(record: Record) -> bool:
    return bool(record.waiting and record.waiting.placement)
