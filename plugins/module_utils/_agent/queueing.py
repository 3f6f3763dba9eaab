"""The rules for a launch whose agents wait: what it follows, which hosts it may get, which runs it has. Pure."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping, Sequence

from .._job import notices, sweep
from .._job.after import require_no_circle, unknown, why_never
from .._job.merge import merge
from .._job.model import Launch, Refusal, State, name_some
from .._job.record import NodeView, Placement, Waiting
from .._job.result import Job
from .._job.settings import Settings
from .._job.waiting import later
from .model import Plan, Probe, Request

_LIMIT = "job_sweep_parallel"


def is_queued(settings: Settings, request: Request) -> bool:
    return is_patient(settings, request) or bool(settings.value("job_nodes") or settings.value("job_gpus_per_node"))


def is_patient(settings: Settings, request: Request) -> bool:
    return request.queue or bool(request.after or settings.runs)


def followed(probes: Sequence[Probe], request: Request) -> dict[str, str]:
    """The origin of each job of `job_after`. Raises Refusal unless all can still succeed, in sight of these hosts."""
    hosts, origins = [probe.view.host for probe in probes], {}
    chains = {name: after for probe in probes for name, after in probe.chains.items()}
    require_no_circle(probes[0].settings.name, request.after, lambda name: chains.get(name, ()))
    for name in request.after:
        job = merge([probe.after[name] for probe in probes if name in probe.after])
        if job is None or job.record.settings.backend != "ssh":
            raise unknown(name, f"on {name_some(hosts)}")
        unseen = [host for host in job.record.launch.hosts if job.record.waiting and host not in hosts]
        if unseen and job.state.active:
            summary = f"job_after names {name}, which may run on {name_some(unseen)}, and this launch is not there"
            raise Refusal(summary, "Add those hosts to the play.")
        if cause := why_never(name, job):
            raise Refusal.of(cause)
        origins[name] = job.record.launch.origin
    return origins


def usable(probes: Sequence[Probe], request: Request) -> list[Probe]:
    """Less the hosts that the job can do without. Raises Refusal if it can never fit, or must fit now and does not."""
    settings = probes[0].settings
    nodes, gpus = settings.value("job_nodes"), settings.value("job_gpus_per_node") or 0
    sound = [probe for probe in probes if not probe.problem]
    fitting = [probe for probe in sound if len(probe.gpus) >= gpus]
    if probes[0].problem or len(fitting) < (nodes or len(probes)):
        if len(sound) < len(probes):
            return list(probes)  # the caller tells of the problem
        raise _never_fits(probes, fitting, request)
    busy = [probe.busy for probe in fitting if probe.busy]
    if len(fitting) - len(busy) < (nodes or len(probes)) and not is_patient(settings, request):
        raise Refusal.of(replace(busy[0], detail="\n".join(map(str, busy[1:]))))
    return sound


def _never_fits(probes: Sequence[Probe], fitting: Sequence[Probe], request: Request) -> Refusal:
    settings = probes[0].settings
    nodes, gpus = settings.value("job_nodes") or len(probes), settings.value("job_gpus_per_node")
    small = next((probe for probe in probes if len(probe.gpus) < (gpus or 0)), None)
    down = f" ({name_some(request.absent)} cannot be reached)" if request.absent else ""
    if small is None or nodes > len(probes):
        summary = f"job_nodes is {nodes}, and the job has only {len(probes)} of them{down}"
        return Refusal(summary, "Lower job_nodes, or add hosts.")
    summary = (
        f"job_gpus_per_node is {gpus}, and the node has {len(small.gpus)}: the job needs {nodes} "
        f"with that many, and can never get more than {len(fitting)}{down}"
    )
    return Refusal(summary, "Lower job_gpus_per_node or job_nodes, or widen job_gpus.", host=small.view.host)


def terms(job: Job | None, probes: Sequence[Probe], request: Request, launch: Launch) -> Waiting:
    """A new ticket is later than any on these nodes, whatever their clocks say."""
    settings = probes[0].settings
    earlier = job.record.waiting if job and job.state.active else None
    ticket = max(probe.ticket for probe in probes)
    if earlier and settings.runs and not request.replace:
        ticket = earlier.ticket
    elif job and job.state is State.RUNNING and not is_patient(settings, request):
        ticket = notices.FRONT + 1
    attempts = runs_to_start(job, probes[0], request, launch.after)
    return Waiting(ticket, attempts, is_patient(settings, request))


def runs_to_start(job: Job | None, first: Probe, request: Request, after: Mapping[str, str]) -> dict[str, int]:
    """Those that are new, have not succeeded, or follow a job that has run anew. Each has its attempt's number."""
    attempts, settings = {}, first.settings
    for run in settings.runs:
        known = job.runs.get(run) if job and job.runs else None
        if known is None:
            attempts[run] = job.last_attempts.get(run, 0) + 1 if job else 1
        elif known.record.waiting and not known.record.waiting.placement and not request.replace:
            attempts[run] = known.record.attempt
        elif (request.replace or not _needs_no_start(known, after)) and (request.force or not known.out_of_reach):
            attempts[run] = known.record.attempt + 1
    if job and job.runs and settings.runs and not attempts:
        listed = {run: job.runs[run] for run in settings.runs}
        states = [each.state for each in listed.values()]
        if sweep.starts_anew(job.record.settings, settings, states, first.shipment.changed):
            return {run: each.record.attempt + 1 for run, each in listed.items()}
    return attempts


def _needs_no_start(run: Job, after: Mapping[str, str]) -> bool:
    return run.state.active or (run.state is State.SUCCEEDED and run.record.launch.after == after)


def is_sweep_unchanged(job: Job, probes: Sequence[Probe], request: Request, after: Mapping[str, str]) -> bool:
    """Whether launching this sweep again would change nothing."""
    record, settings, runs = job.record, probes[0].settings, job.runs or {}
    if list(record.settings.runs) != list(settings.runs):
        return False
    unplaced = runs_to_start(job, probes[0], request, after)
    is_same = not record.settings.differences(settings) and record.settings.value(_LIMIT) == settings.value(_LIMIT)
    is_same = is_same and record.launch.after.keys() == after.keys()
    return not unplaced or (is_same and all(run in runs and runs[run].state.active for run in unplaced))


def less_late_starts(attempts: Mapping[str, int], views: Sequence[NodeView], plan: Plan) -> dict[str, int]:
    """The runs to start, now that the earlier agents are gone. Until then they have started runs, and put some back."""
    lines: dict[str, Placement] = {}
    for line in (line for view in views for line in view.placements.values()):
        lines[line.run] = later(lines.get(line.run), line)
    attempts, by_host = dict(attempts), {view.host: view for view in views}
    for run, line in lines.items():
        own = [by_host[host].placements.get(run) for host in line.hosts if host in by_host]
        started = [view.runs[run] for view in views if run in view.runs]
        has_ended = line.outcome or any(it.record.verdict and it.record.attempt == line.attempt for it in started)
        if not (line.hosts or line.is_over or line.is_cleaned):
            attempts[run] = max(attempts.get(run, 0), line.attempt)
        elif len(own) < len(line.hosts) and not (has_ended or line.is_cleaned or plan.force):
            attempts[run] = 0  # it may run on a host that cannot be asked
        elif line.attempt >= attempts.get(run, line.attempt + 1):
            # An agent that leaves ends the start that is under way.
            is_undone = not all(it and it.is_over for it in own) and not any(it.alive for it in started)
            attempts[run] = line.attempt + 1 if plan.replace or is_undone else 0
    return {run: attempt for run, attempt in attempts.items() if attempt}
