"""Whether a job should be started again, and on which hosts. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from ...module_utils._job.model import Kind, Refusal, State
from ...module_utils._job.reasons import BREAKS_A_NODE, MISSING_PACKAGE, USAGE
from ...module_utils._job.record import NodeView
from ...module_utils._job.result import Job
from ...module_utils._job.settings import Settings
from ...module_utils._launch.admission import require_majority
from ...module_utils._launch.model import Heal

REPEATED = 2
"""A host that is blamed this often is passed over."""


def decide(
    job: Job,
    views: Sequence[NodeView],
    spares: Sequence[str],
    *,
    most: int,
    force: bool,
    adapt: Callable[[Settings, str, str], Settings],
) -> Heal:
    """`adapt` turns the settings of one host into those of another."""
    launch = job.record.launch
    why_not = _why_not(job)
    if why_not:
        return Heal(f"Nothing to heal: {job.record.settings.name} {why_not}.")
    damaged = next((view for view in views if view.damage and view.host == launch.master.host), None)
    has_verdict = any(view.record and view.record.launch.id == launch.id and view.record.outcome for view in views)
    if damaged and not has_verdict and not force:
        summary = f"{damaged.damage}, and no other node knows whether the job succeeded"
        raise Refusal(summary, "Read its logs. Set job_force=true if it should run again.", host=damaged.host)
    if launch.heals >= most:
        raise Refusal(
            f"the job has been healed {launch.heals} times, which is heal_max",
            "Look into its causes with status, then launch it again or raise heal_max.",
            host=job.cause.host if job.cause else None,
        )
    require_majority(launch, views, force=force)
    reached = {view.host: view for view in views if not view.unreachable}
    replaced = _replacements(job, reached, spares)
    own = {host: view.record for host, view in reached.items() if view.record and view.record.launch.id == launch.id}
    settings = {}
    for host in launch.hosts:
        new, model = replaced.get(host, (host, ""))[0], own.get(host, job.record)
        settings[new] = adapt(model.settings, model.node.host, new)
    passed_over = {
        **launch.passed_over,
        **{host: f"{why}; {new} took its place" for host, (new, why) in replaced.items()},
    }
    swaps = "; ".join(f"{new} takes the place of {host}, which {why}" for host, (new, why) in replaced.items())
    return Heal(
        f"Healing {job.record.settings.name}: {swaps or 'every member is back'}.",
        settings,
        launch,
        {host: why for host, why in passed_over.items() if host not in settings},
        tuple(host for host in job.unconfirmed if host not in settings),
    )


def _why_not(job: Job) -> str:
    cause, settings = job.cause, job.record.settings
    if job.record.scheduled:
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
    return "failed, but no node is to blame" if not cause.host or cause.kind is Kind.UNFINISHED or never_ran else ""


def _replacements(job: Job, reached: dict[str, NodeView], spares: Sequence[str]) -> dict[str, tuple[str, str]]:
    launch = job.record.launch
    causes = [past.cause for past in job.history if past.origin == launch.origin and past.cause]
    broken = {
        cause.host: "lacks a package" if cause.reason == MISSING_PACKAGE else f"has a GPU fault ({cause.reason})"
        for cause in causes
        if cause.reason in BREAKS_A_NODE
    }
    blame = Counter(cause.host for cause in causes if cause.blames_host)
    free = [host for host in spares if host in reached and host not in launch.hosts and not reached[host].alive]
    free.sort(key=lambda host: blame[host])
    replaced = {}
    for host in launch.hosts:
        if host not in reached:
            if not free:
                remedy = "Bring it back, or add a host to the spares group."
                raise Refusal("the node is unreachable, and no spare is left to take its place", remedy, host=host)
            replaced[host] = (free.pop(0), "was unreachable")
    for host in launch.hosts:
        survivors = set(launch.hosts) - {*replaced, host}
        # One old member must stay: it carries the job's record to the new launch.
        is_bad = blame[host] >= REPEATED or host in broken
        if host not in replaced and is_bad and free and blame[free[0]] < REPEATED and survivors:
            replaced[host] = (free.pop(0), broken.get(host, f"caused {blame[host]} failures"))
    return replaced
