"""Merges what the hosts have said into the job's result, shows it and publishes it."""

from __future__ import annotations

import os
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..plugin_utils._output.describe import lines_to_paste
from ..plugin_utils._output.result_file import write_result
from ..plugin_utils._output.verdict import Expect, Verdict, judge, views_of
from ..plugin_utils._tasks.task import REGISTERED, Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(
            self,
            task_vars,
            _conclude,
            registered=REGISTERED,
            expect={"type": "str", "choices": [each.value for each in Expect], "default": "any"},
        )


def _conclude(task: Task) -> dict[str, Any]:
    answers, expect = task.registered(), Expect(task.options["expect"])
    verdict = judge(answers, expect, force=task.variables.force, check_mode=task.check_mode)
    task.show(verdict.text)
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


def _first_log(verdict: Verdict) -> str:
    nodes = verdict.job.nodes if verdict.job else ()
    log = next((node.log for node in nodes if 0 in node.ranks and node.log), None)
    return f"{os.path.dirname(log)}/rank-0.log" if log else next((node.log or "" for node in nodes), "")
