"""Submits a job, or its unfinished folds, on a Slurm login node."""

from __future__ import annotations

import uuid
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._agent.model import Plan
from ..module_utils._job.model import name_some
from ..module_utils._job.source import Shipment
from ..module_utils._operations.source import Archive
from ..module_utils._operations.submit import Submit
from ..plugin_utils._launch.settings import read_secrets, read_settings
from ..plugin_utils._output.verdict import Expect, judge
from ..plugin_utils._tasks import steps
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
        revision=source.revision if source else None,
        shipment=source.shipment if source else Shipment(),
        after=variables.read("job_after") or (),
    )
    done = task.remote.perform_with_source(source, operation)
    launch = done.launch or done.view.record.launch
    task.tell(view=done.view, plan=Plan(launch, starts=bool(done.launch), notes=done.notes, shipment=done.shipment))
    if done.launch and task.check_mode:
        stop = f"stop {', '.join(done.replaced)} and " if done.replaced else ""
        task.tell(text=f"{task.host} would {stop}submit {name_some(done.names)}, with:\n\n{done.script}")
    # A playbook that sets job_wait expects this module to return, and waits in a task of its own.
    follows = wait and task.options["wait"] is not None and done.view.alive and not task.check_mode
    if follows:
        steps.wait(task, name, (), until_started=False, follow=True)
    expect = Expect.SUCCEEDED if follows else Expect.STARTED
    verdict = judge([task.answer], expect, force=variables.force, check_mode=task.check_mode)
    result = {"changed": bool(done.launch), "name": name, "submitted": done.names, "script": done.script, "wait": wait}
    failure = {"failed": True, "msg": verdict.error, "cause": verdict.result["cause"]} if verdict.error else {}
    return {**result, "job": verdict.result, **failure}
