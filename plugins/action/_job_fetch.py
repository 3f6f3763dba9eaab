"""A host's part in bringing a job's output to the controller."""

from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._tasks import fetch
from ..plugin_utils._tasks.task import Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(
            self,
            task_vars,
            _fetch,
            do={"type": "str", "choices": ["list", "compare", "copy"], "required": True},
            registered={"type": "list", "elements": "str", "default": []},
        )


def _fetch(task: Task) -> dict[str, Any]:
    if task.options["do"] == "list":
        return fetch.list_output(task)
    known = fetch.Fetch(task.registered())
    return fetch.compare(task, known) if task.options["do"] == "compare" else fetch.copy(task, known)
