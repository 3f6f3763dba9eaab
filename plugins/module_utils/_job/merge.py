"""One verdict from what the members say. Pure: the controller and a keeper's alerts both use it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping, Sequence

from . import self_healing, sweep, waiting
from .goodput import time_spent
from .model import Cause, Kind, NodeStatus, State
from .reasons import GROWTH
from .record import NodeView, PastAttempt, Placement, Progress, Record
from .repetition import started_over
from .result import HEAL_REMEDY, Job


def merge(views: Sequence[NodeView]) -> Job | None:
    """The newest launch that any host knows; None if none has a record."""
    records = [view.record for view in views if view.record]
    if not records:
        return None
    # A master that was cut off may have begun an attempt that has the number of its successor's first.
    heals = {record.launch.origin: record.launch.heals for record in sorted(records, key=lambda it: it.launch.heals)}
    records = [record for record in records if record.launch.heals == heals[record.launch.origin]]
    newest = max(records, key=lambda it: (it.attempt, not it.waiting, it.started_at is not None, it.created_at))
    if newest.is_whole:
        job = _of_one_record(next(view for view in views if view.record is newest), newest)
    elif newest.waiting:
        job = _waiting(views, newest)
    else:
        job = _with_standbys(_started([_less_waiting(view) for view in views], newest), views)
    written = {name for view in views if view.written and view.host in job.holders for name in view.written}
    return replace(job, written=tuple(sorted(written))) if written else job


def _with_standbys(job: Job, views: Sequence[NodeView]) -> Job:
    """The end of a launch is not the job's while a standby may start another."""
    launch, cause = job.record.launch, job.cause
    own = {view.host: view.standby for view in views if view.standby and view.standby.launch.origin == launch.origin}
    verdict = job.record.verdict
    # Members that the master has not met know nothing of a stop.
    goes_on = verdict and (job.stopped or self_healing.goes_to_standbys(job.record, verdict.state, verdict.cause))
    elsewhere = self_healing.may_heal_on(launch, views) if goes_on and launch.standbys else ()
    job = replace(job, standbys=own, unconfirmed=tuple(dict.fromkeys([*job.unconfirmed, *elsewhere])))
    if job.stopped or not self_healing.goes_to_standbys(job.record, job.state, cause):
        return job
    if any(each.alive and not each.outcome for each in own.values()):
        return replace(job, state=State.PENDING, cause=None, is_healing=True)
    given_up = [each.outcome.cause for each in own.values() if each.outcome and each.launch.heals >= launch.heals]
    remedy = next((each.remedy for each in given_up if each), "")
    state = State.LOST if cause and cause.reason == GROWTH else job.state
    return replace(job, state=state, cause=replace(cause, remedy=remedy) if cause and remedy else cause)


def _less_waiting(view: NodeView) -> NodeView:
    if not (view.record and view.record.waiting):
        return view
    stops = (view.record.launch.origin,) if view.stopped else ()
    return replace(view, record=None, alive=False, stops=stops)


def _started(views: Sequence[NodeView], newest: Record) -> Job:
    launch, records = newest.launch, [view.record for view in views if view.record]
    by_host = {view.host: view for view in views}
    own = {record.node.host: record for record in records if record.launch.id == launch.id}
    alive = {host for host in own if by_host[host].alive}
    stopped = any(view.stopped and view.record and view.record.launch.origin == launch.origin for view in views)

    stopped = stopped or any(launch.origin in view.stops for view in views)
    record, state, cause = _judge(newest, own, alive, by_host)
    if stopped and state is State.LOST:
        state = State.STOPPED
    reported = {node.host: node for node in record.nodes}
    nodes = tuple(
        _node(NodeStatus(host, rank), reported.get(host), by_host.get(host), record, state)
        for rank, host in enumerate(launch.hosts)
    )
    doubted = set(record.verdict.unconfirmed if record.verdict else launch.hosts)
    unconfirmed = tuple(host for host in launch.hosts if _unconfirmed(by_host.get(host), host in doubted))
    # Until its ranks start, a heal may still be waiting for the lease of a node that it has passed over.
    if record.attempt == launch.first_attempt and not any(each.started_at for each in own.values()):
        unconfirmed += tuple(host for host in launch.passed_over if _unconfirmed(by_host.get(host), host in by_host))
    # A master that has died has recorded less than its workers have heard from it.
    figures = max([record, *(each for each in own.values() if each.attempt == record.attempt)], key=_seconds_known)
    current = replace(PastAttempt.of(record), state=state, cause=cause and replace(cause, detail=""))
    history = (*_history(views, record.attempt), current)
    results = {} if record.settings.is_gang else {host: _series(own.get(host), host in alive) for host in launch.hosts}
    current_views = [by_host[host] for host in launch.hosts if host in own and own[host].attempt == record.attempt]
    clock, progress = by_host[record.node.host].clock, _progress(current_views, is_active=state.active)
    job = Job(record, state, cause, nodes, history, unconfirmed, stopped, results, clock, progress)
    return _with_figures(job, figures)


def _seconds_known(record: Record) -> float:
    return sum(record.watched.spent.values()) if record.watched else 0


def _with_figures(job: Job, record: Record) -> Job:
    """The steps and times that this record has."""
    *before, current = job.history
    current = replace(current, steps=record.watched.steps if record.watched else None)
    progress, last = job.progress, current.span[1]
    if last is not None and (progress is None or progress.step is None):
        progress = replace(progress or Progress(), step=last)
    return replace(
        job,
        history=(*before, current),
        progress=progress,
        time_spent=time_spent(record),
        started_over=started_over(record),
    )


def _waiting(views: Sequence[NodeView], newest: Record) -> Job:
    """A job that has no nodes yet, or a sweep."""
    own = [view for view in views if view.record and view.record.launch.id == newest.launch.id]
    # An agent that is still there knows best, and next one that has heard how the job ended.
    own.sort(key=lambda view: (not view.is_queued, _has_left_alone(view), view.host != newest.launch.master.host))
    record, stopped = own[0].record or newest, any(view.stopped for view in own)
    placements: dict[str, Placement] = {}
    for entry in (entry for view in views for entry in view.placements.values()):
        placements[entry.run] = waiting.later(placements.get(entry.run), entry)
    runs = _runs(views, own, record, placements) if record.settings.runs else None
    if runs is None:
        state, cause, unconfirmed = waiting.judge(own, views)
    else:
        ends = {run: sweep.end_of_missing(placements.get(run)) for run in record.settings.runs if run not in runs}
        counted = {run: job for run, job in runs.items() if sweep.counts(record.settings, run, job.state)}
        state, cause = sweep.summed_up({**{run: (job.state, job.cause) for run, job in counted.items()}, **ends})
        unconfirmed = tuple(dict.fromkeys(host for job in runs.values() for host in job.unconfirmed))
        started = [job.record for job in runs.values() if job.record.started_at]
        record = replace(
            record,
            started_at=min((each.started_at or 0 for each in started), default=None),
            ended_at=None if state.active else max((each.ended_at or 0 for each in started), default=0) or None,
        )
    if own[0].host:  # it is no run within its sweep's answer
        unconfirmed = tuple(dict.fromkeys([*unconfirmed, *waiting.unreached_quorum(record.launch, views)]))
    current = replace(PastAttempt.of(record), state=state, cause=cause and replace(cause, detail=""))
    history = (*_history([_less_waiting(view) for view in views], record.attempt), current)
    standings = {view.host: view.standing for view in own if view.standing}
    job = Job(record, state, cause, (), history, unconfirmed, stopped, clock=own[0].clock)
    job = replace(job, standbys={view.host: view.standby for view in views if view.standby and view.stands_by})
    return replace(job, standings=standings, runs=runs, last_attempts={r: it.attempt for r, it in placements.items()})


def _has_left_alone(view: NodeView) -> bool:
    return not (view.record and view.record.outcome and view.record.outcome.by_master)


def _runs(
    views: Sequence[NodeView], own: Sequence[NodeView], record: Record, placements: Mapping[str, Placement]
) -> dict[str, Job]:
    """In the order of `job_sweep`, and then those of earlier launches."""
    silent, by_host = [view for view in views if view.unreachable], {view.host: view for view in views}
    is_kept = any(view.is_queued for view in own)
    stopped, found = any(view.stopped for view in own), {}
    for run in dict.fromkeys([*record.settings.runs, *sorted(placements, key=sweep.natural)]):
        placement = placements.get(run)
        asked = {host: NodeView(host) for host in (placement.hosts if placement else ()) if host in by_host}
        known = {**asked, **{view.host: view for view in silent}, **_views_of_run(views, run)}
        queued = waiting.record_of(record, run, placement)
        # A host may have been asked before it started the run, and another after.
        is_starting = any(by_host[host].is_queued and not _has_answered(by_host[host], placement) for host in asked)
        alive = is_starting or (bool(queued and queued.keeper) and is_kept)
        is_stopped = stopped and not (queued and queued.waiting and queued.waiting.placement)
        stands_in = NodeView("", record=queued, alive=alive, stopped=is_stopped, clock=own[0].clock)
        job = merge([*known.values(), stands_in])
        if job:
            found[run] = replace(job, outdated=_outdated(views, run, job))
    return found


def _outdated(views: Sequence[NodeView], run: str, job: Job) -> tuple[str, ...]:
    own = (view.runs[run] for view in views if run in view.runs)
    return next((each.outdated for each in own if each.record.launch.id == job.record.launch.id), ())


def _has_answered(view: NodeView, placement: Placement | None) -> bool:
    own = view.placements.get(placement.run) if placement else None
    return bool(own and placement and own.attempt == placement.attempt and own.is_over)


def _views_of_run(views: Sequence[NodeView], run: str) -> dict[str, NodeView]:
    return {
        view.host: NodeView(
            view.host, record=own.record, alive=own.alive, stopped=own.stopped, clock=view.clock, progress=own.progress
        )
        for view in views
        if (own := view.runs.get(run))
    }


def _progress(views: Sequence[NodeView], *, is_active: bool) -> Progress | None:
    """The figures of the first node that prints any, and the newest output of all."""
    known = [view.progress for view in views if view.progress]
    figures = min(known, key=lambda it: (it.loss, it.eval_loss, it.non_finite) == (None, None, ()), default=None)
    ages = [each.silent_for for each in known if is_active and each.silent_for is not None]
    return figures and replace(figures, silent_for=min(ages, default=None))


def _series(record: Record | None, is_kept: bool) -> dict[str, Any]:
    if not (record and record.extra):
        return {"trials": [], "score": None, "score_reason": "the host has reported no trial"}
    trials = record.extra["trials"]
    if is_kept or not any(State(trial["state"]).active for trial in trials):
        return record.extra
    trials = [{**trial, "state": State.LOST.value} if State(trial["state"]).active else trial for trial in trials]
    return {**record.extra, "trials": trials, "score_reason": "the series was lost"}


def _of_one_record(login: NodeView, record: Record) -> Job:
    cause = record.outcome.cause if record.outcome else None
    history = (*login.history, replace(PastAttempt.of(record), state=record.state))
    unconfirmed = (login.host,) if login.alive else ()
    progress = _progress([login], is_active=record.state.active)
    merged = {run: merge(list(_views_of_run([login], run).values())) for run in login.runs}
    runs = {run: replace(job, outdated=login.runs[run].outdated) for run, job in merged.items() if job}
    job = Job(
        record,
        record.state,
        cause,
        record.nodes,
        history,
        unconfirmed,
        login.stopped,
        {},
        login.clock,
        progress,
        login.host,
        runs=runs if record.settings.runs else None,
    )
    return _with_figures(job, record)


def _judge(
    newest: Record, own: dict[str, Record], alive: set[str], views: dict[str, NodeView]
) -> tuple[Record, State, Cause | None]:
    master = newest.launch.master.host
    spokesman = own.get(master, newest)
    for record in (spokesman, *own.values()):
        if record.verdict and record.verdict.by_master:
            return record, record.verdict.state, record.verdict.cause
    running = [record for host, record in own.items() if host in alive and not record.verdict]
    if master in alive or (master not in own and running):
        record = spokesman if master in own else running[0]
        return record, record.state if record.state.active else State.PENDING, None

    finished = all(host in own and own[host].node.state is State.SUCCEEDED for host in newest.launch.hosts)
    same_attempt = all(record.attempt == newest.attempt for record in own.values())
    if finished and same_attempt and not newest.settings.done_file:
        return spokesman, State.SUCCEEDED, None
    for record in own.values():
        outcome = record.verdict
        if outcome and (outcome.state is not State.LOST or master not in own):
            return spokesman, outcome.state, outcome.cause
    summary = "the node cannot be reached" if master in views and views[master].unreachable else "the keeper is gone"
    return spokesman, State.LOST, Cause(Kind.LOST, f"{summary}, and left no verdict", host=master, remedy=HEAL_REMEDY)


def _node(
    blank: NodeStatus, reported: NodeStatus | None, view: NodeView | None, job: Record, state: State
) -> NodeStatus:
    """A member's own word where it gave one, else the master's."""
    known = reported or blank
    if view and view.record and view.record.launch.id == job.launch.id and view.record.attempt == job.attempt:
        node = view.record.node
        if view.alive and node.state is State.PENDING:
            return reported or node  # the master may have been asked later
        return replace(node, state=State.LOST) if node.state.active and not view.alive else node
    if (view and view.unreachable) or (view is None and reported is None):
        return replace(known, state=State.UNREACHABLE)
    if known.state.active and not state.active:
        return replace(known, state=State.LOST if state is State.LOST else State.STOPPED)
    return known


def _unconfirmed(view: NodeView | None, doubted: bool) -> bool:
    return doubted if view is None or view.unreachable else view.alive or view.strays


def _history(views: Sequence[NodeView], before: int) -> list[PastAttempt]:
    attempts: dict[int, PastAttempt] = {}
    for view in views:
        record = view.record
        told = record.earlier.attempts if record and record.earlier else ()
        for past in (*view.history, *told, *([PastAttempt.of(record)] if record else [])):
            known = attempts.get(past.attempt)
            if known is None or past.authority > known.authority:
                attempts[past.attempt] = past
    return [attempts[number] for number in sorted(attempts) if number < before]
