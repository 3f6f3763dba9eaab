"""Has a node sum up its records and logs of a job."""

from __future__ import annotations

import time
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..module_utils._node.metrics import LOSS
from ..module_utils._operations.digest import Digest
from ..plugin_utils._tasks.task import NAME, Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _digest, name=NAME)


def _digest(task: Task) -> dict[str, Any]:
    pattern = task.variables.read("report_pattern") or LOSS
    reply = task.remote.perform(Digest(task.target, pattern))
    digested = reply.digested.shifted(time.time() - reply.view.clock)
    task.tell(view=reply.view, notes={"digest": encode(digested), "pattern": pattern})
    return {"attempts": sorted({run.past.attempt for run in reply.digested.runs})}
