"""Fails the play with one line."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._ansible.plugin import plain_failure
from ..plugin_utils._tasks.task import Task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return plain_failure(Task(self, task_vars or {}, {"msg": {"type": "str", "required": True}}).options["msg"])
