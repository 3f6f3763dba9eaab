"""Whether a job should be started again, and on which hosts. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...module_utils._agent.admission import require_majority
from ...module_utils._agent.model import Heal
from ...module_utils._job.model import Kind, Refusal, State, name_some
from ...module_utils._job.reasons import GROWTH, USAGE
from ...module_utils._job.record import NodeView
from ...module_utils._job.result import Job
from ...module_utils._job.settings import Settings
from ...module_utils._job.successor import UNREACHABLE, Regrouping, faulty_hosts, regroup


@dataclass(frozen=True)
class Terms:
    """What the user gives a heal."""

    spares: Sequence[str]
    most: int
    force: bool = False
    allowed: Sequence[str] = ()
    """Faulty hosts that may come back."""


Adapt = Callable[[Settings, str, str], Settings]
"""Turns the settings of one host into those of another."""


def decide(job: Job, views: Sequence[NodeView], terms: Terms, adapt: Adapt) -> Heal:
    launch, name = job.record.launch, job.record.settings.name
    reached = {view.host: view for view in views if not view.unreachable}
    for host in (host for host in terms.allowed if host not in reached):
        summary = "heal_allow names this host, and it cannot be reached or is not in the play"
        raise Refusal(summary, "Correct heal_allow, or check that node.", host=host)
    if launch.standbys and job.state.active and not job.stopped and not job.record.waiting:
        offered = [host for host in _candidates(job, reached, terms) if not reached[host].stands_by]
        if offered and any(view.stands_by for view in views):
            settings = _settings(job, reached, offered, adapt)
            return Heal(f"Offering {name_some(offered)} to {name}.", settings, launch, spares=tuple(offered))
    why_not = _why_not(job)
    if why_not:
        return Heal(f"Nothing to heal: {name} {why_not}.")
    _require_healable(job, views, terms)
    regrouping, spares = _regroup(job, reached, terms)
    settings = _settings(job, reached, [*regrouping.hosts, *spares], adapt)
    doubted = tuple(host for host in job.unconfirmed if host not in settings)
    return Heal(f"Healing {name}: {regrouping.news}.", settings, launch, regrouping, doubted, tuple(spares))


def _require_healable(job: Job, views: Sequence[NodeView], terms: Terms) -> None:
    launch = job.record.launch
    damaged = next((view for view in views if view.damage and view.host == launch.master.host), None)
    has_verdict = any(view.record and view.record.launch.id == launch.id and view.record.outcome for view in views)
    if damaged and not has_verdict and not terms.force:
        summary = f"{damaged.damage}, and no other node knows whether the job succeeded"
        raise Refusal(summary, "Read its logs. Set job_force=true if it should run again.", host=damaged.host)
    if launch.heals - launch.self_heals >= terms.most:
        raise Refusal(
            f"the job has been healed {launch.heals - launch.self_heals} times, which is heal_max",
            "Look into its causes with status, then launch it again or raise heal_max.",
            host=job.cause.host if job.cause else None,
        )
    require_majority(launch, views, force=terms.force)


def _settings(job: Job, reached: dict[str, NodeView], hosts: Sequence[str], adapt: Adapt) -> dict[str, Settings]:
    """A spare's follow those of the member whose rank it takes, if that can be asked."""
    launch = job.record.launch
    own = {host: view.record for host, view in reached.items() if view.record and view.record.launch.id == launch.id}
    replaced = dict(zip(hosts, launch.hosts, strict=False))
    models = {host: own.get(host) or own.get(replaced.get(host, ""), job.record) for host in hosts}
    return {host: adapt(model.settings, model.node.host, host) for host, model in models.items()}


def _why_not(job: Job) -> str:
    cause, settings = job.cause, job.record.settings
    if settings.backend == "slurm":
        return "is a Slurm job, which requeues itself"
    if job.state.active or job.state is State.SUCCEEDED:
        return f"is {job.state.value}" if job.state.active else "has succeeded"
    if job.stopped or job.state is State.STOPPED:
        return "was stopped"
    if job.record.waiting:
        return f"{'is a sweep' if job.runs else 'has not run on any node that can be asked'}, so launch it again"
    if cause is None or cause.kind is Kind.FATAL or cause.reason == USAGE or cause.exit_code in settings.no_retry_codes:
        return "failed in a way that is never retried"
    never_ran = cause.kind in (Kind.START, Kind.REFUSED) and not job.record.launch.heals and len(job.history) < 2
    is_blameless = cause.reason != GROWTH and (not cause.host or cause.kind is Kind.UNFINISHED or never_ran)
    return "failed, but no node is to blame" if is_blameless else ""


def _candidates(job: Job, reached: dict[str, NodeView], terms: Terms) -> list[str]:
    """For a job that heals itself: all its hosts, past and present, but those that have been found faulty."""
    launch = job.record.launch
    hosts = dict.fromkeys([*job.all_hosts, *launch.pool, *terms.spares])
    return [host for host in hosts if host in reached and (host not in launch.faulty or host in terms.allowed)]


def _regroup(job: Job, reached: dict[str, NodeView], terms: Terms) -> tuple[Regrouping, list[str]]:
    """And the hosts that are left to stand by."""
    launch = job.record.launch
    causes = [past.cause for past in job.history if past.origin == launch.origin and past.cause]
    out, blame = faulty_hosts(causes), Counter(cause.host for cause in causes if cause.blames_host)
    hosts = _candidates(job, reached, terms) if launch.standbys else terms.spares
    free = [host for host in hosts if host in reached and host not in launch.hosts and not reached[host].alive]
    free.sort(key=lambda host: (host in out, blame[host]))
    missing = {host: UNREACHABLE for host in launch.hosts if host not in reached}
    faulty: dict[str, str] = {}
    for host in launch.hosts:
        spare = next(iter(free[len(missing) + len(faulty) :]), None)
        # One old member must stay: it carries the job's record to the new launch.
        survivors = set(launch.hosts) - {*missing, *faulty, host}
        if host in out and host not in (*missing, *terms.allowed) and spare and spare not in out and survivors:
            faulty[host] = out[host]
    free = free if launch.standbys else free[: len(missing) + len(faulty)]
    regrouping = regroup(launch, job.record.settings, missing, faulty, free)
    unused = [host for host in (*launch.hosts, *free) if host not in (*regrouping.hosts, *missing, *faulty)]
    return regrouping, unused
