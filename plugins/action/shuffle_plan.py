"""Checks the shuffle benchmark's variables before any node is changed, and lists its runs."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._settings import read_settings, variables_read
from ..plugin_utils._shuffle import read_transports
from ..plugin_utils._step import Step, run_step

_ENGINE = "shuffle_bench"


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _plan)


def _plan(step: Step) -> dict[str, Any]:
    step.tell(engine=_ENGINE)
    name = step.job_name(_ENGINE)
    step.variables.require_well_spelt(variables_read(_ENGINE))
    settings = read_settings(step.variables, name, _ENGINE)[0]
    transports = [transport.value for transport in read_transports(step.variables)]
    return {"transports": transports, "binder": settings.options["binder_enabled"]}
