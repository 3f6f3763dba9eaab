"""The steps of a launch as tasks take them: join the gang, follow the launch, and give the verdict."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ansible.utils.display import Display

from ...module_utils._agent.model import Heal, Part, Request
from ...module_utils._agent.pending import Terms
from ...module_utils._job.merge import merge
from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import Settings
from ...module_utils._operations.decision import AwaitDecision
from ...module_utils._operations.join import Join
from ...module_utils._operations.offer import OfferNode
from .._ansible import scratch
from .._engines.registry import ENGINES
from .._launch.answers import Answer, awaited_in, unseal
from .._launch.launching import MOST_NODES, Node, watch
from .._launch.remote import UnreachableError
from .._launch.settings import read_secrets, read_settings
from .._output.describe import describe_preview, describe_unchanged, lines_to_paste
from .._output.result_file import write_result
from .._output.verdict import Expect, Verdict, judge, views_of
from .._source.source import Source
from .._variables import convert
from .._variables.definitions import same_everywhere
from .task import NAME, Task

NODE_OPTIONS: dict[str, dict[str, Any]] = {
    "name": NAME,
    "default_name": {"type": "str"},
    "engine": {"type": "str", "choices": [engine for engine in ENGINES if engine not in ("slurm", "folds")]},
    "heal": {"type": "dict"},
}


def heal_of(task: Task) -> Heal | None:
    answer = unseal(task.options["heal"])
    return answer.heal if answer else None


def read_node(task: Task, hosts: Sequence[str], engine: str, heal: Heal | None = None) -> Node:
    """This host's share of a new job, from its variables, or of a healed one, from the records."""
    if heal:
        settings = heal.settings[task.host]
        task.tell(name=settings.name, engine=settings.engine)
        source = Source(settings.source) if settings.source else None
    else:
        task.tell(engine=engine)
        name = task.job_name(task.options.get("default_name") or engine)
        task.require_well_spelt()
        settings, source = read_settings(task.variables, name, engine)
    if len(hosts) > MOST_NODES:
        raise Refusal(f"the job has {len(hosts)} nodes, and {MOST_NODES} is the most", "Use the slurm playbook.")
    secrets = {name: value for name, value in read_secrets(task.variables).items() if name in settings.secret_env}
    if missing := sorted(set(settings.secret_env) - set(secrets)):
        summary = f"the job had the secrets {', '.join(missing)}, and secrets are not stored"
        raise Refusal(summary, "Give heal their values again, in job_secret_env or job_env.")
    is_master, force = task.host == hosts[0], task.variables.force
    part = Part(settings, task.host, is_master, force, task.check_mode, task.remote.ssh_port)
    part = replace(part, after=() if heal else _after(task))
    if source:
        part = replace(part, revision=source.revision if is_master else None, shipment=source.shipment)
    return Node(task.remote, part, source, secrets)


def read_request(
    task: Task, hosts: Sequence[str], engine: str, heal: Heal | None = None, left_out: Sequence[str] = ()
) -> Request:
    return Request(
        launch=uuid.uuid4().hex[:12],
        owner=task.variables.owner,
        hosts=tuple(hosts),
        replace=task.variables.read("job_replace"),
        force=task.variables.force,
        runs_again=ENGINES[engine].runs_again,
        same_everywhere=same_everywhere(),
        heal=heal and replace(heal, settings={}),
        absent=tuple(left_out),
        queue=task.variables.read("job_queue"),
        after=() if heal else _after(task),
        spares=heal.spares if heal else spares_among(task, hosts[1:]),
    )


def spares_among(task: Task, hosts: Sequence[str]) -> tuple[str, ...]:
    """A host of the spares group is a member all the same if job_hosts or another group makes it one."""
    groups = task.task_vars["groups"]
    if not (groups.get("spares") and task.variables.read("job_self_heal")):
        return ()
    members = task.job_hosts() if task.names_hosts else [*groups.get("master", ()), *groups.get("workers", ())]
    return tuple(host for host in hosts if host in groups["spares"] and host not in members)


def _after(task: Task) -> tuple[str, ...]:
    return tuple(dict.fromkeys(task.variables.read("job_after") or ()))


def present(task: Task, hosts: Sequence[str]) -> list[str]:
    """A job with job_nodes does without the hosts that have left the play, as those do that cannot be reached."""
    play = task.task_vars["ansible_play_hosts_all"]
    gone = set(play) - set(task.task_vars.get("ansible_play_hosts", play))
    left = [host for host in hosts if host not in gone]
    return left if gone and left and task.variables.read("job_nodes") else list(hosts)


def join(task: Task, node: Node, master: Answer, *, reports: bool, gives_up: bool = False) -> Answer:
    """On the master, `master` is the task's own answer. Returns the answer with the node's earlier record."""
    if master.request is None or (master.host != task.host and master.invitation is None):
        raise Refusal.of(master.problem) if master.problem else absent(master.host)
    task.tell(launch=master.request.launch, login=task.remote.login)
    joined = node.join(master.request, master.invitation, reports=reports, gives_up=gives_up)
    task.tell(invitation=joined.invitation, handle=joined.handle)
    return replace(task.answer, view=joined.view)


def join_as_spare(task: Task, master: Answer, engine: str) -> bool:
    """Whether it has joined. The job starts without a spare that cannot."""
    before = task.answer
    try:
        join(task, read_node(task, [master.host], engine), master, reports=False)
    except Refusal as refusal:
        Display().warning(f"{task.host} cannot be a spare: {refusal.cause.summary}.")
        task.answer = before
        if master.request and not isinstance(refusal, UnreachableError):
            join_as_other(task, master, master.request)
        return False
    return True


def offer(task: Task, heal: Heal) -> dict[str, Any]:
    """Give a job that runs a standby on this host. The job is none the worse if that fails."""
    launch = heal.earlier
    key = scratch.path_of(f"key-{launch.origin if launch else ''}")
    if launch is None or not key.exists():
        raise Refusal("no standby of the job could be asked", "See the job's status, then run heal again.")
    node = read_node(task, [""], "", heal)
    task.tell(engine=None)
    operation = OfferNode(node.part, launch, key.read_text(), node.secrets)
    task.tell(view=task.remote.perform_with_source(node.source, operation))
    return {"changed": True}


def join_as_other(task: Task, master: Answer, request: Request) -> None:
    """On a host outside the gang, so that an earlier launch there is not left to run beside the new one."""
    settings = Settings(master.name, "", state_dir=task.state_dir)
    part = Part(settings, task.host, is_master=False, check_mode=task.check_mode, is_member=False, after=request.after)
    try:
        joined = task.remote.perform(
            Join(part, Terms(request, scratch.link_key(request.launch), {}, False, 0, master.invitation))
        )
    except Refusal as refusal:
        Display().warning(f"{task.host} could not be asked whether {master.name} runs there: {refusal.cause.summary}.")
        return
    if joined.problem and joined.view and joined.view.is_running:
        task.tell(engine=master.engine)
        summary = f"{master.name} still runs there, and the node {joined.problem.summary}"
        raise Refusal(summary, "Run the stop playbook first.")


def hear_decision(task: Task, answers: Sequence[Answer]) -> bool:
    """On the host that reports. Returns whether there is a job to follow. A known problem calls the launch off."""
    request = next(answer.request for answer in answers if answer.request)
    own, handle = next((each, each.handle) for each in answers if each.host == task.host and each.handle)
    task.tell(engine=own.engine)
    heard = {answer.host for answer in answers if answer.handle or answer.problem}
    missing = [host for host in request.hosts if host not in heard]
    is_off = bool(missing) or any(answer.problem for answer in answers)
    decision = task.remote.perform(
        AwaitDecision(task.target_of(own.name), request.launch, handle, is_off, bool(request.others))
    )
    secrets = sorted(read_secrets(task.variables))
    text = "\n".join(describe_preview(host, shown, secrets) for host, shown in decision.previews.items())
    task.tell(plan=decision.plan, views=decision.views, text=text)
    if missing and not decision.plan:
        raise absent(missing[0])
    if decision.problem and (decision.plan or not is_off):
        task.tell(problem=task.as_written(decision.problem))
    job = merge(decision.views) if decision.plan and not decision.plan.starts else None
    if job and not job.state.active:  # following it would show an old log as if it were live
        return False
    if job and task.variables.read("job_wait"):
        task.show(describe_unchanged(job))
    launches = {view.record.launch.id for view in decision.views if view.record}
    return decision.plan is not None and decision.plan.launch.id in launches and not task.check_mode


def wait(
    task: Task, name: str, earlier: Sequence[Answer], *, until_started: bool, follow: bool, deadline: float = 0
) -> dict[str, Any]:
    timeout = task.variables.read("wait_timeout")
    deadline = deadline or (time.time() + timeout if timeout else 0)
    # Where the first host is not in the job, the role has the job's master show the output as it waits.
    show = task.show if follow or task.variables.get("_job_shows_output", convert.flag) else None
    target = task.target_of(name)
    awaited = awaited_in([*earlier, task.answer])
    seen = watch(
        task.remote,
        target,
        until_started=until_started,
        deadline=deadline,
        show=show,
        only_master=follow,
        awaited=awaited,
    )
    view = seen.view
    task.tell(awaited=seen.awaited)
    # Once the job has ended here, what the other hosts said while it ran no longer holds.
    task.tell(view=view, views=tuple(other for other in task.answer.views if view.alive or not other.is_kept))
    is_elsewhere = bool(view.record and view.record.waiting) or (view.standby is not None and not view.alive)
    return {"running": view.alive, "deadline": deadline, "_is_elsewhere": is_elsewhere, "_stands_by": view.stands_by}


def conclude(task: Task, answers: Sequence[Answer], expect: Expect, *, will_fail: bool) -> dict[str, Any]:
    """Show the job's result, write it to job_result_file, and return it for the play and for AWX.

    With `will_fail`, the caller fails with the error if there is one, which shows it.
    """
    verdict = judge(answers, expect, force=task.variables.force, check_mode=task.check_mode)
    task.show(verdict.beside_error if will_fail and verdict.beside_error is not None else verdict.text)
    if expect is Expect.STARTED and verdict.job and verdict.job.state.active:
        task.show(lines_to_paste(verdict.job, views_of(answers), task.variables, _first_log(verdict)))
    for warning in verdict.warnings:
        Display().warning(warning)
    write_result(task.variables, verdict.result)
    return {
        "job": verdict.result,
        "error": verdict.error,
        "ansible_stats": {"data": {"muster_job": verdict.result}, "per_host": False, "aggregate": False},
    }


def has_started(task: Task) -> bool:
    """Whether the decision has changed a node, or would without check mode."""
    plan = task.answer.plan
    return plan is not None and plan.starts and bool(task.answer.views or task.answer.text)


def absent(host: str) -> Refusal:
    remedy = "It was skipped, or has failed earlier. Run the launch on it too, or leave it out with job_hosts."
    return Refusal("the host has taken no part in the launch", remedy, host=host)


def _first_log(verdict: Verdict) -> str:
    nodes = verdict.job.nodes if verdict.job else ()
    log = next((node.log for node in nodes if 0 in node.ranks and node.log), None)
    return f"{os.path.dirname(log)}/rank-0.log" if log else next((node.log or "" for node in nodes), "")
