"""Lets the master of an MPI job that is started by hand log in to its workers."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._flows.actions import options_of, run_flow
from ..plugin_utils._flows.mpi_ssh import grant, revoke
from ..plugin_utils._variables.options import OPTIONS


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        spec = {**OPTIONS["job"], "state": {"type": "str", "choices": ["present", "absent"], "default": "present"}}
        flow = grant if options_of(self, spec)["state"] == "present" else revoke
        return run_flow(self, task_vars, flow, spec, "mpirun")
