"""Brings a job's snapshot from a member to the controller, for the spares of a heal."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._operations.look import Look
from ..module_utils._operations.source import FindArchive
from ..plugin_utils import _scratch as scratch
from ..plugin_utils._source import archive_name
from ..plugin_utils._step import NAME, Step, run_step


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _fetch, name=NAME)


def _fetch(step: Step) -> dict[str, Any]:
    record = step.remote.perform(Look(step.target)).record
    if record and record.settings.source:
        archive = step.remote.perform(FindArchive(step.target))
        scratch.once(archive_name(record.settings.source), lambda into: step.remote.fetch(archive.path, into))
    return {}
