"""From all that a play's steps have learnt to its result, its words and whether it fails. Pure."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from ...module_utils._agent.model import Plan
from ...module_utils._job.codec import encode
from ...module_utils._job.merge import merge
from ...module_utils._job.model import Cause, Kind, NodeStatus, State, name_some
from ...module_utils._job.record import Awaited, NodeView, PastAttempt
from ...module_utils._job.result import Job, refused_result
from .._launch.answers import Answer, awaited_in, plan_in, views_of
from .._settings.sweeps import unused_names
from . import health, usage
from .describe import describe_cause, describe_command, describe_job, describe_jobs, describe_unchanged
from .describe_queue import foreign_jobs
from .text import table


class Expect(StrEnum):
    ANY = "any"
    LOGS = "logs"
    NODES = "nodes"
    DIAGNOSIS = "diagnosis"
    STARTED = "started"
    SUCCEEDED = "succeeded"
    ENDED = "ended"
    REMOVABLE = "removable"


@dataclass(frozen=True)
class Verdict:
    result: dict[str, Any]
    text: str
    error: str = ""
    job: Job | None = None
    warnings: Sequence[str] = ()
    beside_error: str | None = None
    """In place of `text` where `error` is shown as well, if the two say the same."""
    changed: bool = False
    returned: Mapping[str, Any] = field(default_factory=dict)
    """What a module returns beside the result."""
    hosts: Sequence[str] = ()
    """Those that it is about, where a task has others too."""


def judge(answers: Sequence[Answer], expect: Expect, *, force: bool, check_mode: bool = False) -> Verdict:
    views = views_of(answers)
    if expect is Expect.NODES or any(answer.jobs is not None for answer in answers):
        return _nodes(answers) if expect is Expect.NODES else _listing(answers)
    job = merge(views)
    plan = plan_in(answers)
    # Unless a launch needs it, a node that cannot be reached is part of the job's state and no reason to say nothing.
    problems = [a.problem for a in answers if a.problem and (a.engine or not (a.view and a.view.unreachable))]
    if job and not problems and (awaited := awaited_in(answers)).is_replaced_by(job.record):
        return _replaced(job, awaited)
    return _judge_one(job, plan, problems, answers, expect, force=force, check_mode=check_mode)


def _judge_one(
    job: Job | None,
    plan: Plan | None,
    problems: Sequence[Cause],
    answers: Sequence[Answer],
    expect: Expect,
    *,
    force: bool,
    check_mode: bool,
) -> Verdict:
    views = views_of(answers)
    if _engine(answers):
        if plan and plan.starts and check_mode and not problems:
            return _previewed(answers, plan)
        if not (job and plan and _came_of(job, plan)):
            return _refused(answers, problems or [_superseded()])
    elif job is None:
        verdict = _refused(answers, problems or [_unknown(answers, views)])
        is_gone = expect is Expect.REMOVABLE and not problems and not all(view.unreachable for view in views)
        return replace(verdict, error="", beside_error=None) if is_gone else verdict
    elif problems:
        return replace(_refused(answers, problems), result=job.as_result())
    return _judge_job(job, plan, answers, expect, force=force, check_mode=check_mode)


def _came_of(job: Job, plan: Plan) -> bool:
    launch = job.record.launch
    return launch.id == plan.launch.id or (launch.origin == plan.launch.origin and launch.heals > plan.launch.heals)


def _replaced(job: Job, awaited: Awaited) -> Verdict:
    """A result belongs to the launch that asked for it, whatever the job of that name has done since."""
    settings, own = job.record.settings, [past for past in job.history if past.origin == awaited.origin]
    last = own[-1] if own and own[-1].by_master else PastAttempt(awaited.attempt, State.STOPPED)
    result = {**refused_result(settings.name, settings.engine, _superseded()), "attempt": last.attempt}
    if last.state is State.SUCCEEDED:
        text = f"{settings.name}: succeeded, attempt {last.attempt}. It has been launched again since."
        return Verdict({**result, "state": last.state.value, "cause": None}, text)
    result.update(state=last.state.value, cause=encode(last.cause or _superseded()))
    return Verdict(result, "", f"{settings.name} did not succeed: {_superseded()}")


def _judge_job(
    job: Job, plan: Plan | None, answers: Sequence[Answer], expect: Expect, *, force: bool, check_mode: bool
) -> Verdict:
    views, texts = views_of(answers), [answer.text for answer in answers if answer.text]
    if expect is Expect.LOGS:
        return _logs(job, texts, views)
    if expect is Expect.DIAGNOSIS:
        stacks = health.grouped_stacks(job, answers)
        silent = [view.host for view in views if view.unreachable and view.host in job.holders]
        return Verdict({**job.as_result(), "stacks": stacks}, health.describe_diagnosis(job, stacks, silent), "", job)
    texts.append(describe_job(job, views, history=plan is None or not job.state.active))
    if plan and plan.starts and str(plan.shipment):
        texts.insert(len(texts) - 1, str(plan.shipment))
    if plan and plan.starts and job.state.active:
        texts.append(describe_command(job.record.settings))
    if plan and not plan.starts:
        texts.insert(0, describe_unchanged(job))
    unreachable = {view.host for view in views if view.unreachable}
    error = "" if check_mode and expect is not Expect.REMOVABLE else _shortfall(job, expect, unreachable, force=force)
    result = {**job.as_result(), **({"set_aside": list(plan.shipment.set_aside)} if plan else {})}
    return Verdict(result, "\n".join(texts), error, job, _warnings(job, plan))


def _logs(job: Job, texts: Sequence[str], views: Sequence[NodeView]) -> Verdict:
    members = job.record.launch.hosts
    silent = [f"{view.host}: {view.unreachable}" for view in views if view.unreachable and view.host in members]
    nothing = (
        f"{name_some([view.host for view in views])}: no such log. Check logs_host, logs_rank and logs_attempt; "
        f"the latest attempt is {job.record.attempt}."
    )
    cause = [f"Attempt {job.record.attempt} failed. {job.cause}"] if job.state is State.FAILED and job.cause else []
    return Verdict(job.as_result(), "\n".join([*texts, *silent, *cause]), "" if texts else nothing, job)


def _shortfall(job: Job, expect: Expect, unreachable: set[str], *, force: bool) -> str:
    name, state = job.record.settings.name, job.state
    if expect in (Expect.STARTED, Expect.SUCCEEDED):
        under_way = state is State.RUNNING or (
            state is State.PENDING and bool(job.record.is_whole or job.record.waiting or job.is_healing)
        )
        if state is State.SUCCEEDED or (expect is Expect.STARTED and under_way):
            return ""
        words = {State.STOPPED: "was stopped", State.LOST: "was lost", State.FAILED: "failed"}
        unknown = f"is still {state.value}: wait_timeout has passed, or its master cannot be reached. Run wait again"
        return f"{name} {words.get(state, unknown)}. {job.cause or ''}".strip()
    if expect is Expect.REMOVABLE and state.active:
        return f"{job.record.launch.master.host}: the job {name} is still {state.value}. Stop it first."
    missing = [host for host in job.record.launch.hosts if expect is Expect.REMOVABLE and host in unreachable]
    doubted = [] if expect is Expect.ANY else list(dict.fromkeys([*job.unconfirmed, *missing]))
    if doubted and not force:
        return (
            f"{name_some(doubted)}: cannot confirm that nothing of {name} is left there. A node that is cut off ends "
            "its ranks after job_lease. Run this again once it is reachable, or set job_force=true."
        )
    return ""


def _warnings(job: Job, plan: Plan | None) -> list[str]:
    settings = job.record.settings
    if not (plan and plan.starts):
        return list(plan.notes) if plan else []
    unused = [f"job_sweep has {name}, but nothing uses @{{{name}}}." for name in unused_names(settings)]
    return [*plan.notes, *unused]


def _name(answers: Sequence[Answer]) -> str:
    return next((answer.name for answer in answers if answer.name), "")


def _engine(answers: Sequence[Answer]) -> str | None:
    return next((answer.engine for answer in answers if answer.engine), None)


def _superseded() -> Cause:
    return Cause(Kind.REFUSED, "another launch of this name took this one's place", remedy="See the job's status.")


def _unknown(answers: Sequence[Answer], views: Sequence[NodeView]) -> Cause:
    asked, silent = [view.host for view in views if not view.unreachable], [view for view in views if view.unreachable]
    if silent and not asked:
        return Cause(Kind.REFUSED, silent[0].unreachable, silent[0].host, remedy="Check that ssh reaches the nodes.")
    damaged = next((view for view in views if view.damage), None)
    if damaged:
        return Cause(Kind.REFUSED, damaged.damage, damaged.host, remedy="Its logs are beside it. Clean the job.")
    summary = f"there is no job named {_name(answers)} on {name_some(asked)}"
    summary += f" ({name_some([view.host for view in silent])} unreachable)" if silent else ""
    remedy = "Run status without job_name to list the jobs. Give the job_hosts and job_state_dir of the launch, if any."
    return Cause(Kind.REFUSED, summary, remedy=remedy)


def _refused(answers: Sequence[Answer], problems: Sequence[Cause]) -> Verdict:
    """The same problem on many hosts is told once."""
    unreachable = {view.host: view.unreachable for view in views_of(answers) if view.unreachable}
    alike: dict[str, list[Cause]] = {}
    for problem in problems:  # ssh's words name each host's own address
        alike.setdefault("" if unreachable.get(problem.host or "") == problem.summary else problem.summary, []).append(
            problem
        )
    first, *rest = map(_as_one, alike.values())
    texts = list(map(describe_cause, (first, *rest)))
    # Ansible shows an error as JSON, from which a remedy with quotes cannot be copied.
    beside = [*texts[1:], texts[0] if re.search(r'["\\]', str(first)) else first.detail]
    blamed = {problem.host for problem in problems}
    states = {host: State.UNREACHABLE if host in unreachable else State.FAILED for host in blamed}
    hosts = dict.fromkeys(answer.host for answer in answers if answer.engine)
    nodes = [encode(NodeStatus(host, rank, states.get(host, State.STOPPED))) for rank, host in enumerate(hosts)]
    result = {**refused_result(_name(answers), _engine(answers), problems[0]), "nodes": nodes}
    return Verdict(result, "\n".join(texts), str(first), beside_error="\n".join(filter(None, beside)))


def _as_one(causes: Sequence[Cause]) -> Cause:
    first = causes[0]
    also = list(dict.fromkeys(cause.host for cause in causes if cause.host and cause.host != first.host))
    return replace(first, summary=f"{first.summary.rstrip('.')}. Also on {name_some(also)}") if also else first


def _previewed(answers: Sequence[Answer], plan: Plan) -> Verdict:
    launch = plan.launch
    nodes = [encode(NodeStatus(host, rank)) for rank, host in enumerate(launch.hosts)]
    result = {"name": _name(answers), "engine": _engine(answers), "state": State.PENDING.value, "cause": None}
    text = "\n".join(filter(None, (*(answer.text for answer in answers), str(plan.shipment))))
    if plan.waiting:
        runs = f", and start {len(plan.waiting.attempts)} runs like the one below" if plan.waiting.attempts else ""
        text = f"The keepers would pick nodes and GPUs when the job's turn comes{runs}.\n{text}"
    if plan.stops:
        text = f"Would first stop {_name(answers)} on {', '.join(plan.stops)}.\n{text}"
    return Verdict({**result, "attempt": launch.first_attempt, "nodes": nodes}, text, warnings=plan.notes)


def _nodes(answers: Sequence[Answer]) -> Verdict:
    nodes = usage.nodes_of(answers)
    return Verdict({"nodes": nodes}, table(usage.HEADER, usage.rows(nodes)))


def listed_jobs(answers: Sequence[Answer]) -> dict[str, Job]:
    unreachable = views_of(answers)
    listings = {answer.host: answer.jobs for answer in answers if answer.jobs is not None}
    jobs = {}
    for name in sorted({name for listing in listings.values() for name in listing}):
        job = merge([*unreachable, *(listing.get(name, NodeView(host)) for host, listing in listings.items())])
        if job:
            jobs[name] = job
    return jobs


def gaps_in_listing(answers: Sequence[Answer]) -> list[str]:
    views = (view for answer in answers for view in (answer.jobs or {}).values())
    problems = [str(answer.problem) for answer in answers if answer.problem]
    return [*problems, *(f"{view.host}: {view.damage}" for view in views if view.damage)]


def _listing(answers: Sequence[Answer]) -> Verdict:
    jobs, foreign, notes = listed_jobs(answers), foreign_jobs(answers), gaps_in_listing(answers)
    results = [*(job.as_result() for job in jobs.values()), *foreign]
    return Verdict({"jobs": results}, "\n".join([describe_jobs(jobs, foreign), *notes]))
