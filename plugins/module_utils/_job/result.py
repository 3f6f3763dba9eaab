"""One verdict from what the members say. Pure: the controller and a keeper's alerts both use it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Sequence

from .codec import encode
from .goodput import goodput, time_spent
from .health import Health
from .model import Cause, Kind, NodeStatus, State
from .record import NodeView, PastAttempt, Progress, Record

HEAL_REMEDY = "Check that node, then run the heal playbook or launch again."


@dataclass(frozen=True)
class Job:
    record: Record
    """The record that speaks for the job: the master's where it can be read."""
    state: State
    cause: Cause | None
    nodes: tuple[NodeStatus, ...]
    history: tuple[PastAttempt, ...]
    unconfirmed: tuple[str, ...]
    """Members that may still have processes."""
    stopped: bool
    node_results: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The engine's keys by host, where the nodes are no gang."""
    clock: float = 0
    """The time of day on the node whose record speaks for the job."""
    progress: Progress | None = None

    login: str = ""
    """The host that submitted a job to Slurm."""
    time_spent: dict[str, float] | None = None

    @property
    def health(self) -> Health:
        watched = self.record.watched
        return watched.health if watched and self.state is State.RUNNING else Health()

    @property
    def holders(self) -> tuple[str, ...]:
        """The inventory's hosts that have the job's records, logs and output."""
        return (self.login,) if self.login else self.record.launch.hosts

    def as_result(self) -> dict[str, Any]:
        record, launch = self.record, self.record.launch
        nodes = [
            {
                **self.node_results.get(node.host, {}),
                **encode(node),
                "address": member.address,
                "interface": member.interface,
            }
            for node, member in zip(self.nodes, launch.members)
        ]
        shown = ("attempt", "state", "cause", "started_at", "ended_at")
        return {
            **self.node_results.get(launch.master.host, record.extra),
            "name": record.settings.name,
            "engine": record.settings.engine,
            "state": self.state.value,
            "attempt": record.attempt,
            "nodes": nodes,
            "cause": encode(self.cause),
            "launch": launch.id,
            "owner": launch.owner,
            "heals": launch.heals,
            "passed_over": launch.passed_over,
            "address": launch.master.address,
            "port": launch.port,
            "output_dir": record.output_dir,
            "output_shared": record.output_shared,
            "source": encode(launch.revision),
            "progress": encode(self.progress),
            "health": encode(self.health),
            "goodput": goodput(self.time_spent),
            "time_spent": self.time_spent,
            "history": [{key: encode(getattr(past, key)) for key in shown} for past in self.history],
        }


def refused_result(name: str, engine: str | None, cause: Cause) -> dict[str, Any]:
    """The result where there is no job to speak of."""
    state = State.FAILED.value
    return {"name": name, "engine": engine, "state": state, "attempt": 0, "nodes": [], "cause": encode(cause)}


def merge(views: Sequence[NodeView]) -> Job | None:
    """The newest launch that any host knows; None if none has a record."""
    records = [view.record for view in views if view.record]
    if not records:
        return None
    newest = max(records, key=lambda record: (record.attempt, record.started_at is not None, record.created_at))
    if newest.scheduled:
        return _scheduled(next(view for view in views if view.record is newest), newest)
    launch = newest.launch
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
    current = replace(PastAttempt.of(record), state=state, cause=cause and replace(cause, detail=""))
    history = (*_history(views, record.attempt), current)
    results = {} if record.settings.is_gang else {host: _series(own.get(host), host in alive) for host in launch.hosts}
    current_views = [by_host[host] for host in launch.hosts if host in own and own[host].attempt == record.attempt]
    clock, progress = by_host[record.node.host].clock, _progress(current_views, is_active=state.active)
    spent = time_spent(record, history, by_host[record.node.host])
    return Job(record, state, cause, nodes, history, unconfirmed, stopped, results, clock, progress, "", spent)


def _progress(views: Sequence[NodeView], *, is_active: bool) -> Progress | None:
    """The figures of the first node that prints any, and the newest output of all."""
    known = [view.progress for view in views if view.progress]
    figures = min(known, key=lambda each: each.loss is None and not each.non_finite, default=None)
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


def _scheduled(login: NodeView, record: Record) -> Job:
    cause = record.outcome.cause if record.outcome else None
    history = (*login.history, replace(PastAttempt.of(record), state=record.state))
    unconfirmed = (login.host,) if login.alive else ()
    progress = _progress([login], is_active=record.state.active)
    return Job(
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
        time_spent(record, history, login),
    )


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


def _authority(past: PastAttempt) -> tuple[bool, ...]:
    """The master's verdict counts most. Without one, a member that saw the end beats one that only lost contact."""
    return past.by_master, bool(past.spent), past.state is not State.LOST, past.cause is not None


def _history(views: Sequence[NodeView], before: int) -> list[PastAttempt]:
    attempts: dict[int, PastAttempt] = {}
    for view in views:
        for past in (*view.history, *([PastAttempt.of(view.record)] if view.record else [])):
            known = attempts.get(past.attempt)
            if known is None or _authority(past) > _authority(known):
                attempts[past.attempt] = past
    return [attempts[number] for number in sorted(attempts) if number < before]
