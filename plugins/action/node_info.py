"""Looks at what a node has to offer a job."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..plugin_utils._flows.actions import run_step
from ..plugin_utils._flows.preflight import inspect
from ..plugin_utils._flows.task import Task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _inspect, {})


def _inspect(task: Task) -> dict[str, Any]:
    found = inspect(task)
    return {"node": encode(found.info), "problems": {check: str(why) for check, why in found.problems.items()}}
