"""Chooses the job's network from the inspections of all hosts, and the groups of the all-reduce."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..plugin_utils._preflight.layout import lay_out
from ..plugin_utils._preflight.model import Notes, notes_by_host
from ..plugin_utils._preflight.options import PreflightOptions
from ..plugin_utils._tasks.task import REGISTERED, Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _plan, registered=REGISTERED)


def _plan(task: Task) -> dict[str, Any]:
    nodes = {host: notes.inspection for host, notes in notes_by_host(task.registered()).items() if notes.inspection}
    layout = lay_out(nodes, PreflightOptions.read(task.variables))
    task.tell(notes=encode(Notes(layout=layout)))
    return {"all_reduce": list(layout.all_reduce.groups[-1].hosts) if layout.all_reduce else []}
