"""Merges what the hosts have said into the job's result, shows it and publishes it."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._flows.actions import published, registered, run_step
from ..plugin_utils._flows.task import Task
from ..plugin_utils._output.verdict import Expect, judge


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        choices = ["any", "logs", "started", "succeeded", "ended", "removable"]
        spec: dict[str, dict[str, Any]] = {
            "registered": {"type": "list", "elements": "str", "required": True},
            "expect": {"type": "str", "choices": choices, "default": "any"},
        }

        def conclude(task: Task, **options: Any) -> dict[str, Any]:
            answers = registered(task_vars or {}, options["registered"])
            verdict = judge(answers, Expect(options["expect"]), force=task.variables.force, check_mode=task.check_mode)
            return published(task, verdict, answers, will_fail=False)

        return run_step(self, task_vars, conclude, spec)
