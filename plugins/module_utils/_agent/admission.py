"""From every node's check to one launch, or to the reason for none. Pure."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from .._job import roster, sweep
from .._job.merge import merge
from .._job.model import Cause, Launch, Refusal, State, name_some
from .._job.record import NodeView, require_owner
from .._job.result import Job
from .._job.self_healing import goes_to_standbys, may_heal_on
from .._job.settings import other_settings, runs_on
from .._job.waiting import unreached_quorum
from .._launchers.registry import engine_class
from . import queueing
from .images import require_same_image
from .model import Clearing, Heal, Plan, Probe, Request
from .spares import with_standbys


def admit(probes: Sequence[Probe], request: Request, others: Sequence[Probe] = ()) -> Plan:
    """The master's probe comes first. Raises Refusal unless the job can start, or needs no start."""
    gang, spares, rest = _roles(probes, request, others)
    request = _with_replace_decided(request, gang, [*spares, *rest])
    plan = _admit(gang, request, [*spares, *rest])
    if plan.starts and (request.fresh or any(probe.has_cleaned_files for probe in (*gang, *spares))):
        clearing = Clearing(request.stamp, request.fresh, gang[0].settings.output_dir)
        plan = replace(plan, clearing=clearing, only_vacates=plan.only_vacates or request.fresh)
    heals_itself = plan.starts and gang[0].settings.value("job_self_heal") and not gang[0].settings.sweep
    plan = with_standbys(plan, gang, spares, request) if heals_itself and not gang[0].settings.runs else plan
    by_host = {probe.view.host: probe for probe in (*gang, *spares, *rest)}
    listed = {peer.host for peer in plan.launch.standbys}
    waiters = [member for member in plan.launch.members if plan.waiting and member.host not in listed]
    plan = replace(plan, peers=tuple(by_host[it.host].peer(it.address) for it in waiters), force=request.force)
    if plan.starts and request.heal and request.heal.earlier and request.heal.regrouping:
        return replace(plan, launch=request.heal.regrouping.applied_to(plan.launch, request.heal.earlier))
    return plan


def after_vacating(plan: Plan, views: Sequence[NodeView]) -> Plan:
    """The earlier launch's agents may have healed it, or started runs, since the check. `views` tell what they did."""
    if not (plan.only_vacates and views):
        return replace(plan, only_vacates=False)
    follows = {view.host: view.record.launch.id if view.record else "" for view in views}
    members = tuple(replace(member, follows=follows[member.host]) for member in plan.launch.members)
    launch = replace(plan.launch, members=members, first_attempt=max(view.attempt for view in views) + 1)
    terms = plan.waiting
    if terms and terms.attempts:
        terms = replace(terms, attempts=queueing.less_late_starts(terms.attempts, views, plan))
    return replace(plan, launch=launch, waiting=terms, only_vacates=False)


def may_start(probes: Sequence[Probe], request: Request, others: Sequence[Probe]) -> bool:
    """The part of `admit` that needs only the nodes' records. Raises Refusal where an earlier job is in the way."""
    gang, spares, rest = _roles(probes, request, others)
    job, request = _job_of([*gang, *spares, *rest], request), _with_replace_decided(request, gang, [*spares, *rest])
    return bool(request.heal) or not _is_left_alone(job, gang, request, [*spares, *rest])


def _with_replace_decided(request: Request, probes: Sequence[Probe], others: Sequence[Probe]) -> Request:
    """`job_replace: if_changed` becomes true or false, and so decides on `job_fresh`. That replaces an ended job."""
    is_open = (request.replace_if_changed or request.fresh) and not request.heal
    job = _job_of([*probes, *others], request) if is_open else None
    if job is None or request.replace:
        return request
    if request.replace_if_changed:
        is_changed = bool(_differences(job, probes, request))
        return replace(request, replace=is_changed, fresh=request.fresh and is_changed)
    if job.state.active or _running_on(others):
        raise runs_on(
            job.record.settings.name, "waiting" if job.waits_for else "running", job.record.launch.master.host
        )
    return replace(request, replace=True)


def _roles(
    probes: Sequence[Probe], request: Request, others: Sequence[Probe]
) -> tuple[list[Probe], list[Probe], list[Probe]]:
    """The gang, the spares and the rest."""
    return (
        [probe for probe in probes if probe.view.host not in request.spares],
        [probe for probe in (*probes, *others) if probe.view.host in request.spares],
        [probe for probe in others if probe.view.host not in request.spares],
    )


def _job_of(probes: Sequence[Probe], request: Request) -> Job | None:
    absent = (NodeView(host, "the node is unreachable") for host in request.absent)
    return merge([*(probe.view for probe in probes), *absent])


def _running_on(others: Sequence[Probe]) -> list[str]:
    return [probe.view.host for probe in others if probe.view.is_running and not probe.view.is_queued]


def _is_left_alone(job: Job | None, probes: Sequence[Probe], request: Request, others: Sequence[Probe]) -> bool:
    for probe in (probe for probe in probes if probe.namesakes):
        raise sweep.name_taken(probe.namesakes[0], probe.view.host)
    elsewhere = _running_on(others)
    launch = job.record.launch if job else None
    has_moved = launch and (launch.pool[0] in request.hosts if launch.standbys else _is_healed(launch, request.hosts))
    if elsewhere and not (request.replace or has_moved):
        raise Refusal(
            f"the job {probes[0].settings.name} is already running on other hosts ({name_some(elsewhere)})",
            "Set job_replace=true to stop it there and start anew, or choose another job_name.",
            host=elsewhere[0],
        )
    is_unchanged = job is not None and _is_unchanged(job, probes, request, others)
    if job:
        require_owner(job.record, None if request.force else request.owner)
    return is_unchanged


def _admit(probes: Sequence[Probe], request: Request, others: Sequence[Probe]) -> Plan:
    views, job = [probe.view for probe in (*probes, *others)], _job_of([*probes, *others], request)
    if request.heal:
        return _admit_heal(job, probes, request, request.heal)
    if _is_left_alone(job, probes, request, others) and job:
        return Plan(job.record.launch, starts=False, notes=_runs_out_of_reach(job))
    if job:
        _require_master_accounted_for(job, views, force=request.force)
    after = queueing.followed([*probes, *others], request)
    plan = _new_plan(job, probes, request, [probe for probe in others if probe.after], after)
    number = max(probe.next_launch for probe in (*probes, *others))
    launch = replace(plan.launch, first_attempt=max(view.attempt for view in views) + 1, number=number)
    _require_same_everywhere([probe for probe in probes if not probe.problem], request.same_everywhere)
    plan = replace(plan, launch=launch, replace=request.replace, shipment=probes[0].shipment)
    return plan if job is None else _after_earlier(plan, job, probes, request, views, _running_on(others))


def _is_unchanged(job: Job, probes: Sequence[Probe], request: Request, others: Sequence[Probe]) -> bool:
    """Raises Refusal where the job is in the way."""
    settings, name = job.record.settings, job.record.settings.name
    if settings.sweep:
        raise Refusal(f"{name} is a run of the sweep {settings.sweep}", "Launch that again, or choose another name.")
    if request.replace:
        return False
    if job.runs is not None and probes[0].settings.runs:
        return queueing.is_sweep_unchanged(job, probes, request, queueing.followed([*probes, *others], request))
    differences = _differences(job, probes, request)
    if differences and job.state.active:
        raise other_settings(
            name, "waiting" if job.waits_for else "running", differences, job.record.launch.master.host
        )
    has_succeeded = job.state is State.SUCCEEDED and not request.runs_again
    if differences or not (job.state.active or has_succeeded):
        return False
    return job.state.active or queueing.followed([*probes, *others], request) == job.record.launch.after


def _after_earlier(
    plan: Plan, job: Job, probes: Sequence[Probe], request: Request, views: Sequence[NodeView], elsewhere: Sequence[str]
) -> Plan:
    earlier, lease, reached = job.record.launch, job.record.settings.lease, {view.host for view in views}
    plan = replace(plan, only_vacates=any(view.is_queued or view.stands_by for view in views))
    doubted = tuple(host for host in job.unconfirmed if host not in reached)
    # Its agents may give a host ranks up to the last moment.
    agents = (*(peer.host for peer in earlier.standbys), *(earlier.hosts if job.runs else ()))
    is_unsure = job.state.active and not reached.issuperset(agents)
    if job.runs is not None:
        has_gangs = job.record.settings.value("job_nodes") != 1
        notes = (*plan.notes, *(() if request.force else _runs_out_of_reach(job)))
        return replace(plan, notes=notes, hold=lease if has_gangs and (doubted or is_unsure) else 0)
    if (
        probes[0].used_output
        and not (request.fresh or probes[0].has_cleaned_files)
        and _differences(job, probes, request)
    ):
        plan = replace(plan, notes=(*plan.notes, used_output_note(probes[0].used_output)))
    stops = tuple(dict.fromkeys([*(earlier.hosts if job.state.active else ()), *elsewhere]))
    # A member with the earlier launch's record knows its fence. A job that waits may be given none of those.
    is_known = not (plan.waiting or job.record.waiting) and any(it.follows == earlier.id for it in plan.launch.members)
    return replace(plan, doubted=doubted, stops=stops, hold=lease if is_unsure or (doubted and not is_known) else 0)


def _runs_out_of_reach(job: Job) -> tuple[str, ...]:
    names = name_some([each.record.settings.name for each in (job.runs or {}).values() if each.out_of_reach])
    return (f"{names} may still run on a node that cannot be reached. job_force=true runs them anew.",) if names else ()


def used_output_note(folder: str) -> str:
    return (
        f"The settings or the source have changed, and the output folder {folder} is not empty: the program may "
        "resume from what is there, or overwrite it. To start from nothing, set job_fresh=true."
    )


def _admit_heal(job: Job | None, probes: Sequence[Probe], request: Request, heal: Heal) -> Plan:
    earlier = heal.earlier
    if earlier is None or job is None or job.record.launch.id != earlier.id or job.stopped or job.state.active:
        raise Refusal("another launch, heal or stop came first", "See the job's status, then try again.")
    return replace(_new_plan(job, probes, request, (), {}), doubted=heal.doubted)


def _new_plan(
    job: Job | None, probes: Sequence[Probe], request: Request, watchers: Sequence[Probe], after: dict[str, str]
) -> Plan:
    """`watchers` are hosts outside the gang that have a job of `job_after`."""
    if not queueing.is_queued(probes[0].settings, request):
        checked = [replace(probe, problem=probe.problem or probe.busy) for probe in probes]
        return Plan(_new_launch(checked, request), starts=True, notes=_notes(probes))
    usable = queueing.usable(probes, request)
    pool = (*(probe.view.host for probe in probes), *request.absent)
    launch = replace(_new_launch(usable, request, watchers), pool=pool, after=after)
    known = [pair for probe in (*probes, *watchers) for pair in probe.after_outputs.items()]
    outputs = {name: next((path for job, path in known if job == name and path), "") for name in after}
    launch = replace(launch, after_outputs=outputs)
    left_out = [*(str(probe.problem) for probe in probes if probe.problem), *request.absent]
    notes = (*_notes(usable), *(f"The job does without {each}" for each in left_out))
    return Plan(launch, starts=True, notes=notes, waiting=queueing.terms(job, usable, request, launch))


def _new_launch(probes: Sequence[Probe], request: Request, watchers: Sequence[Probe] = ()) -> Launch:
    for probe in probes:
        if probe.problem:
            raise _with_contrast(probe.view.host, probe.problem, probes)
    require_same_image(probes)
    first = roster.make([probe.hello for probe in (*probes, *watchers)])
    engine_class(probes[0].settings).check_gang([probe.facts for probe in probes], first.members[: len(probes)])
    attempt = max(probe.view.attempt for probe in probes) + 1
    launch = Launch(
        request.launch, request.origin, request.owner, attempt, first.members, first.port, probes[0].link_port
    )
    return replace(launch, revision=probes[0].revision)


def _require_same_everywhere(probes: Sequence[Probe], names: Sequence[str]) -> None:
    """The master's value rules the gang, so one that differs by host would be silently ignored."""
    theirs = probes[0].settings.variables()
    for probe in probes[1:]:
        mine = probe.settings.variables()
        for name in names:
            if mine.get(name) != theirs.get(name):
                summary = f"{name} is {mine.get(name)!r} there, but {theirs.get(name)!r} on {probes[0].view.host}"
                raise Refusal(summary, "Set it once for the whole job.", host=probe.view.host)


def require_majority(launch: Launch, views: Sequence[NodeView], *, force: bool) -> None:
    """Two controllers, each with part of a split cluster in reach, must not both choose a new master."""
    reached = [view.host for view in views if view.host in launch.hosts and not view.unreachable]
    if launch.standbys and not force and (silent := may_heal_on(launch, views)):
        summary = f"the job may have healed itself on {name_some(silent)}, which cannot be reached"
        raise Refusal(summary, "Make sure that they are down, then set job_force=true.", host=silent[0])
    if launch.master.host not in reached and 2 * len(reached) <= len(launch.hosts) and not force:
        raise Refusal(
            f"replacing this master takes a majority of the job's {len(launch.hosts)} members, "
            f"and {len(reached)} can be reached",
            "Make sure that it is down, then set job_force=true.",
            host=launch.master.host,
        )


def _require_master_accounted_for(job: Job, views: Sequence[NodeView], *, force: bool) -> None:
    outcome, placement = job.record.outcome, job.record.waiting and job.record.waiting.placement
    if placement and job.out_of_reach and not force:
        summary = "the job was started there, and the node cannot be reached"
        raise Refusal(summary, "Make sure that it is down, then set job_force=true.", host=job.unconfirmed[0])
    if job.record.waiting:
        for host in () if force else unreached_quorum(job.record.launch, views):
            summary = "the job may still wait there and start, since too few of its other hosts can be reached"
            raise Refusal(summary, "Make sure that it is down, then set job_force=true.", host=host)
        return
    is_over = outcome and outcome.final and outcome.by_master
    if not is_over or (outcome and goes_to_standbys(job.record, outcome.state, outcome.cause) and not job.stopped):
        require_majority(job.record.launch, views, force=force)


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
    return tuple(f"{name_some(where)}: {note}" for note, where in hosts.items())


def _is_healed(launch: Launch, hosts: Sequence[str]) -> bool:
    """Whether the job was launched on these hosts, and `heal` has put spares in the place of some."""
    replaced = (host == member or host in launch.passed_over for host, member in zip(hosts, launch.hosts))
    return bool(launch.heals) and not launch.pool and len(hosts) == len(launch.hosts) and all(replaced)


def _differences(job: Job, probes: Sequence[Probe], request: Request) -> list[str]:
    launch, hosts = job.record.launch, (*(probe.view.host for probe in probes), *request.absent)
    before = launch.pool or launch.hosts
    is_same = set(hosts) == set(before) if probes[0].settings.value("job_nodes") else hosts == before
    is_same = is_same or _is_healed(launch, hosts)
    found = [] if is_same else [f"hosts: {', '.join(before)} -> {', '.join(hosts)}"]
    if launch.after.keys() != set(request.after):
        found.append(f"job_after: {', '.join(launch.after) or 'none'} -> {', '.join(request.after) or 'none'}")
    if bool(job.record.settings.runs) != bool(probes[0].settings.runs):
        found.append("job_sweep: only one of the two is a sweep")
    for probe in probes:
        own = probe.view.record
        if launch.pool and not (own and own.launch.origin == launch.origin):
            continue  # a host that the job has done without
        record = own if own and (own.launch.origin == launch.origin or launch.standbys) else job.record
        found += record.settings.differences(probe.settings, probes[0].shipment.changed)
    return list(dict.fromkeys(found))
