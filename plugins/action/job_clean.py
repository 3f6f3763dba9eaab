"""Removes an ended job from a node."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._node.earlier import stamp_now
from ..plugin_utils._flows.actions import run_step
from ..plugin_utils._flows.clean import describe, operation_for
from ..plugin_utils._flows.task import Task
from ..plugin_utils._variables.options import OPTIONS


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(
            self, task_vars, _clean, {**OPTIONS["job_clean"], "keep_stop": {"type": "bool", "default": False}}
        )


def _clean(task: Task, *, keep_stop: bool) -> dict[str, Any]:
    name = task.job_name()
    cleaned = task.remote.perform(operation_for(task, name, stamp_now(), keep_stop=keep_stop))
    task.show("\n".join(describe(name, {task.host: cleaned}, check_mode=task.check_mode)))
    return {"changed": cleaned.changed, "kept": ", ".join(cleaned.kept), "deleted": list(cleaned.deleted)}
