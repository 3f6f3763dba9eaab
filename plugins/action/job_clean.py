"""Removes an ended job from a node."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._flows.actions import run_step
from ..plugin_utils._flows.manage import clean_here
from ..plugin_utils._flows.task import Task
from ..plugin_utils._variables.options import OPTIONS


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _clean, {**OPTIONS["job"], "keep_stop": {"type": "bool", "default": False}})


def _clean(task: Task, *, keep_stop: bool) -> dict[str, Any]:
    return vars(clean_here(task, keep_stop=keep_stop))
