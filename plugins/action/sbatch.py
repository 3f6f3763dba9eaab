"""Submits a job, or its unfinished folds, on a Slurm login node."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._flows.actions import options_of, run_flow
from ..plugin_utils._flows.crew import Crew
from ..plugin_utils._flows.launch import submit
from ..plugin_utils._output.verdict import Verdict
from ..plugin_utils._variables.options import OPTIONS


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        spec = {**OPTIONS["sbatch"], "folds": {"type": "bool", "default": False}}
        options = options_of(self, spec)
        engine = "folds" if options["folds"] else "slurm"

        def flow(crew: Crew) -> Verdict:
            # A playbook that sets job_wait expects this module to return, and waits in a task of its own.
            return submit(crew, engine, waits=options["wait"] is not None and crew.first.variables.read("job_wait"))

        return run_flow(self, task_vars, flow, spec, engine)
