"""Starts an mpirun job."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._tasks.starting import STEP_OPTIONS, start
from ..plugin_utils._tasks.task import run_task
from ..plugin_utils._variables.options import options_of


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, lambda task: start(task, "mpirun"), **options_of("mpirun"), **STEP_OPTIONS)
