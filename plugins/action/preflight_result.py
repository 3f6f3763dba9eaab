"""Compares what the hosts have said, shows the table and publishes the result."""

from __future__ import annotations

import contextlib
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.model import Refusal
from ..plugin_utils._output.result_file import write_result
from ..plugin_utils._preflight.options import PreflightOptions
from ..plugin_utils._preflight.verdict import judge
from ..plugin_utils._tasks.task import REGISTERED, Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _conclude, registered=REGISTERED)


def _conclude(task: Task) -> dict[str, Any]:
    answers, options = task.registered(), PreflightOptions()
    with contextlib.suppress(Refusal):  # the inspection has met the same, and it is among the answers
        options = PreflightOptions.read(task.variables)
    name = next((answer.name for answer in answers if answer.name), "")
    verdict = judge(answers, [str(host) for host in task.task_vars["ansible_play_hosts_all"]], name, options)
    task.show(verdict.text)
    write_result(task.variables, verdict.result)
    return {
        "job": verdict.result,
        "error": verdict.error,
        "ansible_stats": {"data": {"muster_job": verdict.result}, "per_host": False, "aggregate": False},
    }
