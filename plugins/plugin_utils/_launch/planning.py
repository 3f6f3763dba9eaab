"""From every node's probe to one launch, or to the reason for none. Pure."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...module_utils._job.model import Cause, Launch, Member, Refusal, State, name_some
from ...module_utils._job.record import NodeView, require_owner
from ...module_utils._job.result import Job, merge
from ...module_utils._operations.check import Probe
from .._engines.containers import image_notes
from .._engines.registry import ENGINES
from . import network
from .answers import Heal, Plan

MOST_NODES = 256

# The master's value rules the gang, so one that differs by host would be silently ignored.
_THE_SAME_EVERYWHERE = (
    "job_name", "job_launcher", "job_lease", "job_stop_grace", "job_max_restarts", "job_stall_timeout", "job_source",
)  # fmt: skip


@dataclass(frozen=True)
class Wishes:
    launch_id: str
    owner: str
    replace: bool = False
    force: bool = False


def plan_launch(probes: Sequence[Probe], wishes: Wishes) -> Plan:
    job = merge([probe.view for probe in probes])
    if job and not wishes.replace:
        differences = _differences(job, probes)
        again = ENGINES[probes[0].settings.engine].runs_again
        if not differences and (job.state.active or (job.state is State.SUCCEEDED and not again)):
            require_owner(job.record, None if wishes.force else wishes.owner)
            return Plan(job.record.launch, starts=False)
        if job.state.active:
            raise Refusal(
                f"the job {job.record.settings.name} is already running with other settings",
                "Set job_replace=true to stop it and start anew, or choose another job_name.",
                host=job.record.launch.master.host,
                detail="\n".join(differences),
            )
    if job:
        require_owner(job.record, None if wishes.force else wishes.owner)
        _require_master_accounted_for(job, [probe.view for probe in probes], force=wishes.force)
    launch = _new_launch(probes, wishes.launch_id, wishes.owner)
    doubted = tuple(host for host in job.unconfirmed if host not in launch.hosts) if job else ()
    return Plan(launch, starts=True, replace=wishes.replace, doubted=doubted, notes=_notes(probes))


def plan_heal(probes: Sequence[Probe], heal: Heal, launch_id: str) -> Plan:
    earlier, job = heal.earlier, merge([probe.view for probe in probes])
    if earlier is None or job is None or job.record.launch.id != earlier.id or job.stopped:
        raise Refusal("another launch, heal or stop came first", "See the job's status, then try again.")
    launch = _new_launch(probes, launch_id, earlier.owner)
    launch = replace(launch, origin=earlier.origin, heals=earlier.heals + 1, passed_over=heal.passed_over)
    return Plan(launch, starts=True, doubted=heal.doubted, notes=_notes(probes))


def require_majority(launch: Launch, views: Sequence[NodeView], *, force: bool) -> None:
    """Two controllers, each with part of a split cluster in reach, must not both choose a new master."""
    reached = [view.host for view in views if view.host in launch.hosts and not view.unreachable]
    if launch.master.host not in reached and 2 * len(reached) <= len(launch.hosts) and not force:
        raise Refusal(
            f"replacing this master takes a majority of the job's {len(launch.hosts)} members, "
            f"and {len(reached)} can be reached",
            "Make sure that it is down, then set job_force=true.",
            host=launch.master.host,
        )


def _require_master_accounted_for(job: Job, views: Sequence[NodeView], *, force: bool) -> None:
    if not (job.record.outcome and job.record.outcome.final and job.record.outcome.by_master):
        require_majority(job.record.launch, views, force=force)


def _new_launch(probes: Sequence[Probe], launch_id: str, owner: str) -> Launch:
    for probe in probes:
        if probe.problem:
            raise _with_contrast(probe.view.host, probe.problem, probes)
    master = probes[0]
    for probe in probes[1:]:
        mine, theirs = probe.settings.variables(), master.settings.variables()
        for name in _THE_SAME_EVERYWHERE:
            if mine[name] != theirs[name]:
                summary = f"{name} is {mine[name]!r} there, but {theirs[name]!r} on {master.view.host}"
                raise Refusal(summary, "Set it once for the whole job.", host=probe.view.host)
    members = tuple(
        Member(probe.view.host, address.ip, address.interface, probe.procs, _launch_on_record(probe), probe.login)
        for probe, address in zip(probes, network.choose(probes), strict=True)
    )
    ENGINES[master.settings.engine].validate_gang(probes, members)
    attempt = max(probe.view.attempt for probe in probes) + 1
    return Launch(launch_id, launch_id, owner, attempt, members, master.port, master.link_port)


def _launch_on_record(probe: Probe) -> str:
    return probe.view.record.launch.id if probe.view.record else ""


def _with_contrast(host: str, problem: Cause, probes: Sequence[Probe]) -> Refusal:
    """The first node's problem, with the nodes that share it or are free of it."""
    same = [each.view.host for each in probes if each.problem and each.problem.summary == problem.summary]
    fine = [each.view.host for each in probes if not each.problem]
    contrast = "; ".join(
        f"{words} {name_some(hosts)}" for words, hosts in (("also on", same[1:]), ("fine on", fine)) if hosts
    )
    others = [str(each.problem) for each in probes if each.problem and each.view.host not in same]
    summary = f"{problem.summary} ({contrast})" if contrast else problem.summary
    return Refusal(summary, problem.remedy, host=problem.host, detail="\n".join([problem.detail, *others]).strip())


def _notes(probes: Sequence[Probe]) -> tuple[str, ...]:
    hosts: dict[str, list[str]] = {}
    for probe in probes:
        for note in probe.notes:
            hosts.setdefault(note, []).append(probe.view.host)
    return (*(f"{name_some(where)}: {note}" for note, where in hosts.items()), *image_notes(probes))


def _differences(job: Job, probes: Sequence[Probe]) -> list[str]:
    launch, hosts = job.record.launch, tuple(probe.view.host for probe in probes)
    found = [f"hosts: {', '.join(launch.hosts)} -> {', '.join(hosts)}"] if hosts != launch.hosts else []
    for probe in probes:
        record = probe.view.record if probe.view.record and probe.view.record.launch.id == launch.id else job.record
        found += record.settings.differences(probe.settings)
    return list(dict.fromkeys(found))
