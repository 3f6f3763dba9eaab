"""Asks a node about one job, or about all."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.merge import merge
from ..module_utils._operations.look import ListJobs, Look
from ..plugin_utils._tasks.task import NAME, Task, run_task
from ..plugin_utils._variables.options import option_for


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        options = {"state_dir": option_for("job_state_dir"), "limit": option_for("status_limit")}
        return run_task(self, task_vars, _look, name=NAME, list_all={"type": "bool", "default": False}, **options)


def _look(task: Task) -> dict[str, Any]:
    if task.options["list_all"] and not task.job_name(default=""):
        limit = task.variables.read("status_limit")
        listing = task.remote.perform(ListJobs(task.host, task.state_dir, limit))
        task.tell(jobs=listing.jobs, notices=listing.notices)
        return {"names": sorted(listing.jobs)}
    view = task.remote.perform(Look(task.target))
    task.tell(view=view)
    job = merge([view])
    known = {"state": job.state.value, "job": job.as_result()} if job else {"state": None, "job": None}
    return {"exists": view.attempt > 0, "running": view.alive, "attempt": view.attempt, **known}
