"""Compares what the hosts have said, shows the table and publishes the result."""

from __future__ import annotations

import contextlib
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.model import Refusal
from ..plugin_utils._preflight.verdict import judge
from ..plugin_utils._preflight.wishes import Wishes
from ..plugin_utils._result_file import write_result
from ..plugin_utils._step import REGISTERED, Step, run_step


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _conclude, registered=REGISTERED)


def _conclude(step: Step) -> dict[str, Any]:
    answers, wishes = step.registered(), Wishes()
    with contextlib.suppress(Refusal):  # the survey has met the same, and it is among the answers
        wishes = Wishes.read(step.variables)
    name = next((answer.name for answer in answers if answer.name), "")
    verdict = judge(answers, [str(host) for host in step.task_vars["ansible_play_hosts_all"]], name, wishes)
    step.show(verdict.text)
    write_result(step.variables, verdict.result)
    return {
        "job": verdict.result,
        "error": verdict.error,
        "ansible_stats": {"data": {"muster_job": verdict.result}, "per_host": False, "aggregate": False},
    }
