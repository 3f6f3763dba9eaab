"""Looks at what a node has to offer a job."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..module_utils._operations.preflight.inspect_node import InspectNode
from ..plugin_utils._launch.settings import read_settings
from ..plugin_utils._preflight.model import Notes
from ..plugin_utils._preflight.options import PreflightOptions
from ..plugin_utils._tasks.task import Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _inspect, listen={"type": "bool", "default": False})


def _inspect(task: Task) -> dict[str, Any]:
    name = task.job_name("preflight")
    task.variables.require_well_spelt()
    settings, source = read_settings(task.variables, name, "torchrun", runs_command=False)
    seconds = PreflightOptions.read(task.variables).listening_seconds(
        len(task.task_vars["ansible_play_hosts_all"]), settings
    )
    inspection = task.remote.perform_with_source(
        source,
        InspectNode(settings, task.host, seconds * task.options["listen"], bool(task.variables.read("job_command"))),
    )
    task.tell(notes=encode(Notes(inspection=inspection)))
    return {
        "node": encode(inspection.info),
        "problems": {check: str(why) for check, why in inspection.problems.items()},
    }
