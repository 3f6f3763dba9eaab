"""Waits on a node until a job has started, or until nothing of it is left there."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.record import Awaited
from ..plugin_utils._flows.actions import run_step
from ..plugin_utils._flows.task import Task
from ..plugin_utils._flows.wait import Wait
from ..plugin_utils._variables.options import OPTIONS


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        own: dict[str, dict[str, Any]] = {
            "until": {"type": "str", "choices": ["started", "ended"], "default": "ended"},
            "follow": {"type": "bool", "default": False},
            "deadline": {"type": "float", "default": 0},
        }
        return run_step(self, task_vars, _wait, {**OPTIONS["job"], **own})


def _wait(task: Task, *, until: str, follow: bool, deadline: float) -> dict[str, Any]:
    wait = Wait.begun(task, Awaited(), until_started=until == "started")
    wait = replace(wait, deadline=deadline or wait.deadline)
    return {"running": wait.on(task, only_master=follow, shows_output=follow).alive, "deadline": wait.deadline}
