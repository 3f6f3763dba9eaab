"""Asks a node about one job, or about all."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._operations.look import ListJobs, Look
from ..plugin_utils import _convert as convert
from ..plugin_utils._step import NAME, Step, run_step


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _look, name=NAME, list_all={"type": "bool", "default": False})


def _look(step: Step) -> dict[str, Any]:
    if step.options["list_all"] and not step.job_name(default=""):
        limit = step.variables.get("status_limit", convert.whole(1), 50)
        jobs = step.remote.perform(ListJobs(step.host, step.state_dir, limit)).jobs
        step.tell(jobs=jobs)
        return {"names": sorted(jobs)}
    view = step.remote.perform(Look(step.target))
    step.tell(view=view)
    return {"exists": view.attempt > 0, "running": view.alive}
