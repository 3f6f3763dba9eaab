"""Mirrors a data set to a node's own disk."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._job.codec import encode
from ..module_utils._job.model import Refusal
from ..module_utils._job.plan import STAGE_DIR, STAGE_KEEP_FREE
from ..module_utils._operations.stage import Stage
from ..plugin_utils._tasks.task import Task, run_task
from ..plugin_utils._variables import convert
from ..plugin_utils._variables.reader import Variables


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _stage, src={"type": "str"}, dir={"type": "str"}, keep_free={"type": "str"})


def _stage(task: Task) -> dict[str, Any]:
    own, variables = Variables(task.options), task.variables
    source = own.get("src", convert.text) or variables.get("stage_source", convert.text)
    if not source:
        raise Refusal("stage_source is not set", "Name the data set's folder on the shared filesystem.")
    scratch = own.get("dir", convert.text) or variables.get("stage_dir", convert.text, STAGE_DIR)
    keep_free = own.get("keep_free", convert.size, variables.get("stage_keep_free", convert.size, STAGE_KEEP_FREE))
    staged = task.remote.perform(Stage(source, scratch, keep_free, task.check_mode))
    if not staged.local:
        Display().warning(f"{task.host} {staged}")
    return {"changed": staged.files > 0, **encode(staged)}
