"""Chooses the job's network from the surveys of all hosts, and the groups of the all-reduce."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..plugin_utils._preflight.layout import lay_out
from ..plugin_utils._preflight.model import Notes, notes_by_host
from ..plugin_utils._preflight.wishes import Wishes
from ..plugin_utils._step import REGISTERED, Step, run_step


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _plan, registered=REGISTERED)


def _plan(step: Step) -> dict[str, Any]:
    nodes = {host: notes.surveyed for host, notes in notes_by_host(step.registered()).items() if notes.surveyed}
    layout = lay_out(nodes, Wishes.read(step.variables))
    step.tell(notes=encode(Notes(layout=layout)))
    return {"all_reduce": list(layout.drill.groups[-1].hosts) if layout.drill else []}
