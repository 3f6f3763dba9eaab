"""Merges what the hosts have said into the job's result, shows it and publishes it."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._output.verdict import Expect
from ..plugin_utils._tasks.steps import conclude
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
    is_in_our_role = "_job_expect" in task.task_vars
    return conclude(task, task.registered(), Expect(task.options["expect"]), will_fail=is_in_our_role)
