"""Starts a host's part of a job of any engine that runs over SSH."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._launch.answers import unseal
from ..plugin_utils._tasks import steps
from ..plugin_utils._tasks.starting import STEP_OPTIONS, is_step, start_as_planned
from ..plugin_utils._tasks.task import Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _start, **steps.NODE_OPTIONS, **STEP_OPTIONS)


def _start(task: Task) -> dict[str, Any]:
    if is_step(task):
        return start_as_planned(task)
    engine, heal, master = task.options["engine"] or "torchrun", steps.heal_of(task), unseal(task.options["master"])
    if heal and not heal.regrouping:
        return steps.offer(task, heal)
    if master and master.request and task.host in master.request.others:
        task.tell(launch=master.launch)
        if task.host in master.request.spares:
            return {"workers": []} if steps.join_as_spare(task, master, engine) else {}
        steps.join_as_other(task, master, master.request)
        return {}
    task.tell(engine=engine)
    named = master.request.hosts if master and master.request else list(heal.settings) if heal else _gang(task)
    hosts = list(named) if master or heal else steps.present(task, named)
    if master is None and hosts[0] != task.host:
        raise steps.absent(hosts[0])
    task.tell(launch=master.launch if master else "")
    node = steps.read_node(task, hosts, engine, heal)
    others = tuple(host for host in steps.present(task, _play(task)) if host not in named) if _has_others(task) else ()
    if master is None:
        request = steps.read_request(task, hosts, engine, heal, [host for host in named if host not in hosts])
        spares = request.spares if heal else steps.spares_among(task, [*hosts[1:], *others])
        task.tell(request=replace(request, others=others, spares=spares))
    waits = task.variables.read("job_wait")
    steps.join(task, node, master or task.answer, reports=master is None)
    return {"name": node.part.settings.name, "wait": waits, "workers": [] if master else [*hosts[1:], *others]}


def _play(task: Task) -> list[str]:
    return [str(host) for host in task.task_vars["ansible_play_hosts_all"]]


def _has_others(task: Task) -> bool:
    """Our own playbooks add the hosts outside the gang to the play."""
    return bool(task.task_vars.get("_job_with_others"))


def _gang(task: Task) -> list[str]:
    """The play's hosts. job_hosts can narrow them to some that begin with this one, for a launch under `when`."""
    if _has_others(task):
        return task.job_hosts("master", "workers")
    play = _play(task)
    named = set(task.job_hosts() if task.names_hosts else play)
    narrowed = [host for host in play if host in named]
    return narrowed if steps.present(task, narrowed)[:1] == [task.host] else play
