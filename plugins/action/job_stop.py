"""Stops a job on a node."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._flows.actions import run_step
from ..plugin_utils._flows.manage import stop_here
from ..plugin_utils._variables.options import OPTIONS


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, lambda task: {"changed": stop_here(task)}, OPTIONS["job"])
