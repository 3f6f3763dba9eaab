"""Brings a job's snapshot and its standbys' key from a member to the controller, for the spares of a heal."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._operations.look import Look
from ..module_utils._operations.offer import ReadKey
from ..module_utils._operations.source import Discard, PackSnapshot
from ..plugin_utils._ansible import scratch
from ..plugin_utils._source.source import archive_name
from ..plugin_utils._tasks.task import NAME, Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _fetch, name=NAME)


def _fetch(task: Task) -> dict[str, Any]:
    view = task.remote.perform(Look(task.target))
    record = view.record
    if view.standby and view.stands_by:
        scratch.once(
            f"key-{view.standby.launch.origin}", lambda into: into.write_text(task.remote.perform(ReadKey(task.target)))
        )
    if record and record.settings.source:
        archive = task.remote.perform(PackSnapshot(task.target))
        scratch.once(archive_name(record.settings.source), lambda into: task.remote.fetch(archive.path, into))
        task.remote.perform(Discard(archive))
    return {}
