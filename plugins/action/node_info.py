"""Looks at what a node has to offer a job."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..module_utils._operations.survey import Survey
from ..plugin_utils._preflight.model import Notes
from ..plugin_utils._preflight.wishes import VARIABLES, Wishes, read_node_settings
from ..plugin_utils._settings import variables_read
from ..plugin_utils._step import Step, run_step


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _survey, listen={"type": "bool", "default": False})


def _survey(step: Step) -> dict[str, Any]:
    name = step.job_name("preflight")
    step.variables.require_well_spelt({*variables_read("torchrun"), *VARIABLES})
    settings, source = read_node_settings(step.variables, name)
    seconds = Wishes.read(step.variables).listening_seconds(len(step.task_vars["ansible_play_hosts_all"]), settings)
    surveyed = step.remote.perform_with_source(source, Survey(settings, step.host, seconds * step.options["listen"]))
    step.tell(notes=encode(Notes(surveyed=surveyed)))
    return {"node": encode(surveyed.info), "problems": {check: str(why) for check, why in surveyed.problems.items()}}
