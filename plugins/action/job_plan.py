"""Turns the checks of all hosts into one launch."""

from __future__ import annotations

import uuid
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.model import Refusal
from ..plugin_utils._launch.planning import Wishes, plan_heal, plan_launch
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
    ordered, launch_id, variables = [probes[host] for host in hosts], uuid.uuid4().hex[:12], task.variables
    if heal:
        plan = plan_heal(ordered, heal, launch_id)
    else:
        replace = variables.read("job_replace")
        plan = plan_launch(ordered, Wishes(launch_id, variables.owner, replace, variables.force))
    wait = variables.read("job_wait")
    task.tell(plan=plan)
    return {"starts": plan.starts, "master": plan.launch.master.host, "hosts": list(plan.launch.hosts), "wait": wait}
