"""Launches again what an earlier launch ran."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._flows.actions import run_flow
from ..plugin_utils._flows.rerun import rerun
from ..plugin_utils._variables.options import OPTIONS


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_flow(self, task_vars, rerun, OPTIONS["job_rerun"])
