"""Mirrors a data set to a node's own disk."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..module_utils._job.model import Refusal
from ..module_utils._operations.stage import Stage
from ..plugin_utils._flows.actions import run_step
from ..plugin_utils._flows.task import Task
from ..plugin_utils._variables.options import OPTIONS


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _stage, OPTIONS["stage"])


def _stage(task: Task) -> dict[str, Any]:
    source, scratch, keep_free = map(task.variables.read, ("stage_source", "stage_dir", "stage_keep_free"))
    if not source:
        raise Refusal("stage_source is not set", "Name the data set's folder on the shared filesystem.")
    staged = task.remote.perform(Stage(source, scratch, keep_free, task.check_mode))
    if not staged.local:
        task.warn(f"{task.host} {staged}")
    return {"changed": staged.files > 0, **encode(staged)}
