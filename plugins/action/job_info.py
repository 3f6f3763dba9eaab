"""Asks a node about one job, or about all."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.merge import merge
from ..plugin_utils._flows.actions import run_step
from ..plugin_utils._flows.manage import list_jobs, look
from ..plugin_utils._flows.task import Task
from ..plugin_utils._variables.options import OPTIONS


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _look, {**OPTIONS["job_info"], "list_all": {"type": "bool", "default": False}})


def _look(task: Task, *, list_all: bool) -> dict[str, Any]:
    if list_all and not task.job_name(default=""):
        return {"names": list_jobs(task)}
    view = look(task)
    job = merge([view])
    known = {"state": job.state.value, "job": job.as_result()} if job else {"state": None, "job": None}
    return {"exists": view.attempt > 0, "running": view.alive, "attempt": view.attempt, **known}
