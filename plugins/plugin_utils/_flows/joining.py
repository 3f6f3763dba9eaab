"""The steps that start a gang over SSH: the master joins, the others join it, and the master gives its decision."""

from __future__ import annotations

import functools
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...module_utils._agent.model import Heal, Invitation, Part, Request, Terms
from ...module_utils._job.merge import merge
from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import BENCHMARKS, Settings
from ...module_utils._node.earlier import stamp_now
from ...module_utils._operations.decision import AwaitDecision, Handle
from ...module_utils._operations.join import Join, Joined
from .._ansible import scratch
from .._launch.remote import UnreachableError
from .._launch.settings import read_secrets, read_settings
from .._output.describe import describe_preview, describe_unchanged
from .._source.source import Source
from .._variables.definitions import same_everywhere
from .relay import Relay
from .task import Task

MOST_NODES = 256
_UPLOAD_SECONDS = 3600


@dataclass(frozen=True)
class Lineup:
    """Which hosts a launch is for."""

    engine: str
    hosts: Sequence[str]
    """The master first."""
    others: Sequence[str] = ()
    """They are only asked whether the job already runs there, unless they are spares."""
    left_out: Sequence[str] = ()
    """They are down, and `job_nodes` lets the job do without them."""
    heal: Heal | None = None
    relay: Relay = field(default_factory=Relay, compare=False)


@dataclass(frozen=True)
class Meeting:
    """A launch whose master waits for the others."""

    name: str
    request: Request
    invitation: Invitation | None
    handle: Handle


@dataclass(frozen=True)
class Share:
    """One host's share of a job."""

    part: Part
    source: Source | None = None
    secrets: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, task: Task, engine: str, heal: Heal | None, *, is_master: bool) -> Share:
        """Of a new job from the host's variables, and of a healed one from the records."""
        if heal:
            settings = heal.settings[task.host]
            source = Source(settings.source) if settings.source else None
        else:
            name = task.job_name()
            task.require_well_spelt()
            settings, source = task.recorded or read_settings(task.variables, name, engine)
        part = Part(settings, task.host, is_master, task.variables.force, task.check_mode, task.remote.ssh_port)
        part = replace(part, after=() if heal else _after(task), fresh=_is_fresh(task, heal))
        if source:
            part = replace(part, revision=source.revision if is_master else None, shipment=source.shipment)
        return cls(part, source, secrets_of(settings, task))

    def join(self, task: Task, request: Request, invitation: Invitation | None, relay: Relay) -> Joined:
        """Start the node's agent. The master has no invitation, and returns the one for the others."""
        uploads = self.source is not None and not self.source.is_small
        patience = self.part.settings.start_timeout + (_UPLOAD_SECONDS if uploads else 0)
        key = scratch.link_key(request.launch)
        terms = Terms(request, key, self.secrets, patience, invitation)
        task.tell(login=task.remote.login)
        is_alone = len(request.hosts) == 1 and not request.spares
        bring = None if is_alone else functools.partial(relay.bring, task, self.part.settings.network, key)
        joined: Joined = task.remote.perform_with_source(self.source, Join(self.part, terms), bring)
        return joined


def secrets_of(settings: Settings, task: Task) -> dict[str, str]:
    given = read_secrets(task.variables)
    if missing := sorted(set(settings.secret_env) - set(given)):
        summary = f"the job had the secrets {', '.join(missing)}, and secrets are not stored"
        raise Refusal(summary, "Give their values again, in job_secret_env or job_env.")
    return {name: given[name] for name in settings.secret_env}


def _is_fresh(task: Task, heal: Heal | None) -> bool:
    """A heal goes on with the job, also if its job file has `job_fresh`."""
    return not heal and task.variables.read("job_fresh")


def _after(task: Task) -> tuple[str, ...]:
    return tuple(dict.fromkeys(task.variables.read("job_after") or ()))


def join_as_master(task: Task, lineup: Lineup) -> Meeting:
    task.tell(engine=lineup.engine)
    share = Share.read(task, lineup.engine, lineup.heal, is_master=True)
    if len(lineup.hosts) > MOST_NODES:
        summary = f"the job has {len(lineup.hosts)} nodes, and {MOST_NODES} is the most"
        raise Refusal(summary, "Use the slurm playbook.")
    request = _request(task, lineup)
    joined = share.join(task, request, None, lineup.relay)
    if joined.problem or not joined.handle:
        raise Refusal.of(joined.problem) if joined.problem else absent(task.host)
    return Meeting(share.part.settings.name, request, joined.invitation, joined.handle)


def _request(task: Task, lineup: Lineup) -> Request:
    heal = lineup.heal
    return Request(
        launch=uuid.uuid4().hex[:12],
        owner=task.variables.owner,
        hosts=tuple(lineup.hosts),
        replace=task.variables.read("job_replace") is True,
        replace_if_changed=task.variables.read("job_replace") == "if_changed",
        fresh=_is_fresh(task, heal),
        stamp=stamp_now(),
        force=task.variables.force,
        runs_again=lineup.engine in BENCHMARKS,
        same_everywhere=same_everywhere(),
        heal=heal and replace(heal, settings={}),
        others=tuple(lineup.others),
        absent=tuple(lineup.left_out),
        queue=task.variables.read("job_queue"),
        after=() if heal else _after(task),
        spares=heal.spares if heal else _spares_among(task, [*lineup.hosts[1:], *lineup.others]),
    )


def _spares_among(task: Task, hosts: Sequence[str]) -> tuple[str, ...]:
    """A host of the spares group is a member all the same if job_hosts or another group makes it one."""
    groups = task.groups
    if not (groups.get("spares") and task.variables.read("job_self_heal")):
        return ()
    members = task.job_hosts() if task.names_hosts else [*groups.get("master", ()), *groups.get("workers", ())]
    return tuple(host for host in hosts if host in groups["spares"] and host not in members)


def join(task: Task, lineup: Lineup, meeting: Meeting) -> bool:
    """On each host but the master. Returns whether the job may run there."""
    request = meeting.request
    if task.host not in request.others:
        task.tell(engine=lineup.engine)
        return _join_with_share(task, lineup, meeting)
    if task.host in request.spares:
        try:
            return _join_with_share(task, lineup, meeting)
        except Refusal as refusal:
            task.warn(f"{task.host} cannot be a spare: {refusal.cause.summary}.")
            if isinstance(refusal, UnreachableError):
                return False
    _join_as_other(task, lineup, meeting)
    return False


def _join_with_share(task: Task, lineup: Lineup, meeting: Meeting) -> bool:
    share = Share.read(task, lineup.engine, lineup.heal, is_master=False)
    if problem := share.join(task, meeting.request, meeting.invitation, lineup.relay).problem:
        raise Refusal.of(problem)
    return True


def _join_as_other(task: Task, lineup: Lineup, meeting: Meeting) -> None:
    """So that an earlier launch outside the gang is not left to run beside the new one."""
    settings, request = Settings(meeting.name, state_dir=task.state_dir), meeting.request
    part = Part(settings, task.host, is_master=False, check_mode=task.check_mode, is_member=False, after=request.after)
    try:
        joined = Share(part).join(task, request, meeting.invitation, lineup.relay)
    except Refusal as refusal:
        task.warn(f"{task.host} could not be asked whether {meeting.name} runs there: {refusal.cause.summary}.")
        return
    if joined.problem and joined.view and joined.view.is_running:
        task.tell(engine=lineup.engine)
        summary = f"{meeting.name} still runs there, and the node {joined.problem.summary}"
        raise Refusal(summary, "Run the stop playbook first.")


def hear_decision(task: Task, lineup: Lineup, meeting: Meeting, *, is_off: bool) -> bool:
    """On the master. `is_off` calls the launch off. Returns whether there is a job to follow."""
    task.tell(engine=lineup.engine)
    request = meeting.request
    operation = AwaitDecision(task.target, request.launch, meeting.handle, is_off, bool(request.others))
    decision, secrets = task.remote.perform(operation), sorted(read_secrets(task.variables))
    text = "\n".join(describe_preview(host, shown, secrets) for host, shown in decision.previews.items())
    task.tell(plan=decision.plan, views=decision.views, text=text)
    if decision.problem and (decision.plan or not is_off):
        task.tell(problem=task.as_written(decision.problem))
    job = merge(decision.views) if decision.plan and not decision.plan.starts else None
    if job and not job.state.active:  # following it would show an old log as if it were live
        return False
    if job and task.variables.read("job_wait"):
        task.show(describe_unchanged(job))
    launches = {view.record.launch.id for view in decision.views if view.record}
    return decision.plan is not None and decision.plan.launch.id in launches and not task.check_mode


def absent(host: str) -> Refusal:
    remedy = "It was skipped, or has failed earlier. Run the launch on it too, or leave it out with job_hosts."
    return Refusal("the host has taken no part in the launch", remedy, host=host)
