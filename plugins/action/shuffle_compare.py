"""Adds a run of the shuffle benchmark to the comparison, and saves that on the master."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..module_utils._job.merge import merge
from ..module_utils._job.model import Refusal, State
from ..module_utils._operations.base import Target
from ..module_utils._operations.compare import SaveComparison
from ..plugin_utils._output.comparison import Tuning, benchmark_of, describe_comparison, row_of
from ..plugin_utils._output.verdict import views_of
from ..plugin_utils._tasks.task import REGISTERED, Task, run_task
from ..plugin_utils._variables.convert import Transport


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(
            self,
            task_vars,
            _compare,
            registered=REGISTERED,
            transport={"type": "str", "choices": [each.value for each in Transport], "required": True},
            earlier={"type": "list", "elements": "dict", "default": []},
            limits={"type": "str", "required": True},
            restored={"type": "str"},
        )


def _compare(task: Task) -> dict[str, Any]:
    answers, earlier = task.registered(), task.options["earlier"]
    views, plan = views_of(answers), next((answer.plan for answer in answers if answer.plan), None)
    job = merge(views)
    if task.check_mode or not (job and plan and job.record.launch.id == plan.launch.id):
        if earlier and job:
            task.show(describe_comparison({"benchmark": benchmark_of(job), "comparison": earlier}))
        return {"comparison": earlier, "succeeded": False}

    launch = job.record.launch
    before, after = (_tunings(task, task.options[name], launch.hosts) for name in ("limits", "restored"))
    row, failure = row_of(Transport(task.options["transport"]), job, views, before, after)
    rows = [*earlier, encode(row)]
    keys = {"benchmark": benchmark_of(job), "comparison": rows}
    if job.state.active or task.host != launch.master.host or task.host in job.unconfirmed:
        task.show(describe_comparison(keys))
        return {"comparison": rows, "succeeded": False}
    target = Target(job.record.settings.name, task.host, task.state_dir)
    file_name = f"comparison-{rows[0]['attempt']}.json"
    try:
        task.tell(view=task.remote.perform(SaveComparison(target, launch.id, keys, file_name, failure)))
    except Refusal as refusal:
        task.show(describe_comparison(keys))
        raise Refusal(f"the comparison was not saved: {refusal.cause.summary}", refusal.cause.remedy) from None
    return {"changed": True, "comparison": rows, "succeeded": row.state is State.SUCCEEDED}


def _tunings(task: Task, name: str | None, hosts: tuple[str, ...]) -> dict[str, Tuning]:
    return {host: Tuning.of(task.task_vars["hostvars"][host].get(name, {})) for host in hosts} if name else {}
