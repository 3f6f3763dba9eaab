"""Removes an ended job from a node."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._operations.clean import Clean
from ..plugin_utils._step import NAME, Step, run_step


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _clean, name=NAME)


def _clean(step: Step) -> dict[str, Any]:
    cleaned = step.remote.perform(Clean(step.target, step.owner, step.check_mode))
    if cleaned.changed and not step.check_mode:
        step.show(f"{step.host}: removed {step.target.name}, and left its job_output_dir as it is")
    if cleaned.kept:
        step.show(f"{step.host}: kept the files that the job wrote in {cleaned.kept}")
    return {"changed": cleaned.changed, "kept": cleaned.kept}
