"""Stops a job on a node."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._operations.stop import Stop
from ..plugin_utils._step import NAME, Step, run_step


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _stop, name=NAME)


def _stop(step: Step) -> dict[str, Any]:
    stopped = step.remote.perform(Stop(step.target, step.owner, step.check_mode))
    step.tell(view=stopped.view)
    return {"changed": stopped.changed}
