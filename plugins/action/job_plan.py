"""Turns the checks of all hosts into one launch."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._agent.admission import admit
from ..module_utils._job.model import Refusal
from ..plugin_utils._tasks.steps import read_request
from ..plugin_utils._tasks.task import REGISTERED, Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _plan, registered=REGISTERED)


def _plan(task: Task) -> dict[str, Any]:
    answers = task.registered()
    heal = next((answer.heal for answer in answers if answer.heal), None)
    probes = {answer.host: answer.probe for answer in answers if answer.probe}
    hosts = list(heal.settings) if heal else task.task_vars["ansible_play_hosts_all"]
    for host in hosts:
        if host not in probes:
            cause = next((answer.problem for answer in answers if answer.host == host and answer.problem), None)
            unchecked = "it was not checked", "See whether an earlier task failed there; else run job_check on it."
            summary, remedy = (cause.summary, cause.remedy) if cause else unchecked
            raise Refusal(summary, remedy, host=host)
    request = read_request(task, hosts, probes[hosts[0]].settings.engine, heal)
    plan, wait = admit([probes[host] for host in hosts], request), task.variables.read("job_wait")
    task.tell(plan=plan)
    return {"starts": plan.starts, "master": plan.launch.master.host, "hosts": list(plan.launch.hosts), "wait": wait}
