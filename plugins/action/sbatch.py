"""Submits a job, or its unfinished folds, on a Slurm login node."""

from __future__ import annotations

import uuid
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.model import name_some
from ..module_utils._operations.source import Archive
from ..module_utils._operations.submit import Submit
from ..plugin_utils._launch.answers import Plan
from ..plugin_utils._launch.settings import read_secrets, read_settings
from ..plugin_utils._tasks.task import Task, run_task
from ..plugin_utils._variables.options import options_of


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _submit, **options_of("folds"), folds={"type": "bool", "default": False})


def _submit(task: Task) -> dict[str, Any]:
    engine, variables = "folds" if task.options["folds"] else "slurm", task.variables
    task.tell(engine=engine)
    name = task.job_name(engine)
    task.require_well_spelt()
    settings, source = read_settings(variables, name, engine)
    wait = variables.read("job_wait")
    operation = Submit(
        settings=settings,
        host=task.host,
        launch_id=uuid.uuid4().hex[:12],
        owner=variables.owner,
        secrets=read_secrets(variables),
        replace=variables.read("job_replace"),
        force=variables.force,
        check_mode=task.check_mode,
        archive=Archive(),
    )
    done = task.remote.perform_with_source(source, operation)
    task.tell(view=done.view, plan=Plan(done.launch or done.view.record.launch, starts=bool(done.launch)))
    if done.launch and task.check_mode:
        task.tell(text=f"{task.host} would submit {name_some(done.names)}, with:\n\n{done.script}")
    return {"changed": bool(done.launch), "name": name, "submitted": done.names, "script": done.script, "wait": wait}
