"""Checks the shuffle benchmark's variables before any node is changed, and lists its runs."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._engines.shuffle import read_transports
from ..plugin_utils._launch.settings import read_settings
from ..plugin_utils._tasks.task import Task, run_task

_ENGINE = "shuffle_bench"


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _plan)


def _plan(task: Task) -> dict[str, Any]:
    task.tell(engine=_ENGINE)
    name = task.job_name(_ENGINE)
    task.variables.require_well_spelt()
    settings = read_settings(task.variables, name, _ENGINE)[0]
    transports = [transport.value for transport in read_transports(task.variables)]
    return {"name": name, "transports": transports, "binder": settings.options["binder_enabled"]}
