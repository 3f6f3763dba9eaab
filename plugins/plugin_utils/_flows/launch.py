"""Launching a job over SSH, and submitting one to Slurm."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ...module_utils._agent.model import Plan
from ...module_utils._job.model import name_some
from ...module_utils._job.source import Shipment
from ...module_utils._operations.source import Archive
from ...module_utils._operations.usage import Ping
from .._launch.answers import Answer, awaited_in, plan_in
from .._launch.settings import read_settings
from .._output.verdict import Expect, Verdict
from .._variables import convert
from . import joining, logs
from .crew import Crew
from .joining import Lineup, Meeting
from .task import Task
from .wait import Wait

if TYPE_CHECKING:
    from ...module_utils._operations.submit import Submitted


def launch(crew: Crew, lineup: Lineup, *, waits: bool) -> Verdict:
    """With `waits`, it follows the job to its end."""
    lineup = without_the_silent(crew, lineup)
    missing = [host for host in lineup.hosts if host not in crew.hosts]
    if missing:
        return refused(crew, lineup, missing[0])
    meeting = open_meeting(crew, lineup)
    joined = bring_in(crew, lineup, meeting, [*lineup.hosts[1:], *lineup.others]) if meeting else []
    return see_through(crew, lineup, meeting, joined, waits=waits)


def launch_for_role(crew: Crew, engine: str) -> Verdict:
    variables = crew.first.variables
    if engine in ("slurm", "folds"):
        return submit(crew, engine, waits=variables.read("job_wait"))
    asks_others = variables.get("_job_with_others", convert.flag, default=False)
    return launch(crew, lineup_of_play(crew, engine, asks_others=asks_others), waits=variables.read("job_wait"))


def lineup_of_play(crew: Crew, engine: str, *, asks_others: bool) -> Lineup:
    """The play's hosts, or those of them that `job_hosts` names.

    With `asks_others` the play has all hosts that might have the job, and the gang is that of the inventory's groups.
    """
    first = crew.first
    if asks_others:
        gang = first.job_hosts("master", "workers")
        return Lineup(engine, gang, [host for host in crew.hosts if host not in gang])
    named = first.job_hosts() if first.names_hosts else ()
    return Lineup(engine, [host for host in first.play_hosts if host in named] or first.play_hosts)


def without_the_silent(crew: Crew, lineup: Lineup) -> Lineup:
    """A job with job_nodes does without the hosts that are down. If all are, the launch says why it cannot start."""
    if lineup.heal or not crew.first.variables.read("job_nodes"):
        return lineup
    asked = [host for host in (*lineup.hosts, *lineup.others) if host in crew.hosts]
    up = crew.anew().ask(lambda task: task.remote.perform(Ping()), asked)
    hosts, others = ([host for host in each if host in up] for each in (lineup.hosts, lineup.others))
    left_out = [host for host in lineup.hosts if host not in up]
    return replace(lineup, hosts=hosts, others=others, left_out=left_out) if hosts else lineup


def refused(crew: Crew, lineup: Lineup, missing: str) -> Verdict:
    name, cause = crew.first.job_name(), joining.absent(missing).cause
    crew.answers.extend(Answer(host, name, lineup.engine, cause if host == missing else None) for host in lineup.hosts)
    return crew.verdict(Expect.STARTED)


def open_meeting(crew: Crew, lineup: Lineup) -> Meeting | None:
    crew.on_stage("Packing the source, and reaching the master")
    meeting = crew.ask_one(lambda task: joining.join_as_master(task, lineup), lineup.hosts[0])
    if meeting is None:
        lineup.relay.close(crew)
    return meeting


def bring_in(crew: Crew, lineup: Lineup, meeting: Meeting, hosts: Sequence[str]) -> list[str]:
    """Returns those of the hosts on which the job may run."""
    crew.on_stage("Reaching the workers")
    joined = crew.ask(lambda task: joining.join(task, lineup, meeting), hosts)
    lineup.relay.close(crew)
    return [host for host, may in joined.items() if may]


def see_through(crew: Crew, lineup: Lineup, meeting: Meeting | None, joined: Sequence[str], *, waits: bool) -> Verdict:
    """Hear the decision, and wait on the master. Once the job has ended there, ask the others how it ended."""
    master, first = lineup.hosts[0], crew.first
    is_off = not set(lineup.hosts[1:]) <= set(joined) or any(each.problem and each.engine for each in crew.answers)
    crew.on_stage(_checking(first))
    has_job = meeting and crew.ask_one(lambda task: joining.hear_decision(task, lineup, meeting, is_off=is_off), master)
    has_acted = any(each.plan and (each.views or each.text) for each in crew.answers)
    if has_job:
        wait = Wait.begun(first, awaited_in(crew.answers), until_started=not waits)
        seen = crew.ask_one(lambda task: wait.on(task, only_master=True, shows_output=True), master)
        if not (seen and seen.alive):
            # What the others said while the job ran no longer holds.
            crew.answers[:] = [replace(it, views=tuple(v for v in it.views if not v.is_kept)) for it in crew.answers]
            has_moved = not seen or bool(seen.standby or (seen.record and seen.record.waiting))
            hosts = joined if seen else [master, *joined]
            crew.ask(lambda task: wait.on(task, shows_output=has_moved), hosts, waits=True)
    if has_job and waits and lineup.engine == "trials" and first.variables.read("logs_dest"):
        crew.anew(lineup.hosts).ask(logs.read)
    return _verdict(crew, waits=waits, has_acted=has_acted)


def _checking(task: Task) -> str:
    image = task.variables.read("job_image")
    return "Checking the nodes" + (f", and pulling {image} where it is missing" if image else "")


def _verdict(crew: Crew, *, waits: bool, has_acted: bool) -> Verdict:
    """`has_acted` is whether a node has followed the plan, or has said in check mode how it would."""
    plan = plan_in(crew.answers)
    started = bool(plan and plan.starts and has_acted)
    verdict = crew.verdict(Expect.SUCCEEDED if waits else Expect.STARTED)
    return replace(verdict, changed=started, returned={"started": started})


def submit(crew: Crew, engine: str, *, waits: bool) -> Verdict:
    """On the first host, which is a login node."""
    login = crew.hosts[0]
    crew.on_stage(f"{_checking(crew.first)}, and submitting")
    done = crew.ask_one(lambda task: _submit(task, engine), login)
    if done and waits and done.view.alive and not crew.first.check_mode:
        wait = Wait.begun(crew.first, awaited_in(crew.answers))
        crew.ask_one(lambda task: wait.on(task, shows_output=True), login)
    verdict = _verdict(crew, waits=waits, has_acted=True)
    submitted = {"submitted": list(done.names), "script": done.script} if done else {}
    return replace(verdict, returned={"name": verdict.result["name"], "wait": waits, **submitted})


def _submit(task: Task, engine: str) -> Submitted:
    from ...module_utils._operations.submit import Submit  # noqa: PLC0415 - only a Slurm job pays for Slurm's code

    task.tell(engine=engine)
    variables, name = task.variables, task.job_name()
    task.require_well_spelt()
    settings, source = task.recorded or read_settings(variables, name, engine)
    operation = Submit(
        settings=settings,
        host=task.host,
        launch_id=uuid.uuid4().hex[:12],
        owner=variables.owner,
        secrets=joining.secrets_of(settings, task),
        replace=variables.read("job_replace") is True,
        replace_if_changed=variables.read("job_replace") == "if_changed",
        fresh=variables.read("job_fresh"),
        force=variables.force,
        check_mode=task.check_mode,
        archive=Archive(),
        revision=source.revision if source else None,
        shipment=source.shipment if source else Shipment(),
        after=variables.read("job_after") or (),
    )
    done: Submitted = task.remote.perform_with_source(source, operation)
    made = done.launch or (done.view.record and done.view.record.launch)
    task.tell(
        view=done.view, plan=made and Plan(made, starts=bool(done.launch), notes=done.notes, shipment=done.shipment)
    )
    if done.launch and task.check_mode:
        stop = f"stop {', '.join(done.replaced)} and " if done.replaced else ""
        task.tell(text=f"{task.host} would {stop}submit {name_some(done.names)}, with:\n\n{done.script}")
    return done
