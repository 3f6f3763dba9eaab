"""What the modules that start a job over SSH do with their options."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...module_utils._agent.claim import Claim
from ...module_utils._agent.model import Part
from ...module_utils._job.model import Refusal
from ...module_utils._operations.separate_steps import MakePreview, Start
from .._ansible import scratch
from .._launch.answers import unseal
from .._launch.settings import read_secrets, read_settings
from .._output.describe import describe_preview
from .._source.source import Source
from .one_task import OneTask
from .task import Task

STEP_OPTIONS: dict[str, dict[str, Any]] = {name: {"type": "dict"} for name in ("checked", "plan", "master")}


def is_step(task: Task) -> bool:
    return task.options["checked"] is not None or task.options["plan"] is not None


def start(task: Task, engine: str) -> dict[str, Any]:
    return start_as_planned(task, engine) if is_step(task) else OneTask(task, engine).run()


def start_as_planned(task: Task, engine: str | None = None) -> dict[str, Any]:
    """The last of the separate steps, after job_check and job_plan."""
    checked, planned = unseal(task.options["checked"]), unseal(task.options["plan"])
    if not (checked and checked.probe and planned and planned.plan):
        raise Refusal("there is no plan for this host", "Pass the results of job_check and job_plan.")
    plan, probe, settings = planned.plan, checked.probe, checked.probe.settings
    task.tell(name=settings.name, engine=settings.engine)
    if engine not in (None, settings.engine):
        raise Refusal(f"the plan is for {settings.engine}, not for {engine}", "Give job_check that engine.")
    if not plan.starts:
        return {"started": False}

    part = Part(settings, task.host, task.host == plan.launch.master.host, task.variables.force)
    if task.check_mode:
        source = Source(settings.source) if settings.source else None
        if source and not plan.launch.heals:
            source = read_settings(task.variables, settings.name, settings.engine)[1]
        shown = task.remote.perform_with_source(source, MakePreview(part, probe, plan.launch))
        task.tell(text=describe_preview(task.host, shown, settings.secret_env))
        return {"changed": True, "started": True}

    if not part.is_master:
        master = unseal(task.options["master"])
        if not (master and master.view and master.view.record and master.view.record.launch.id == plan.launch.id):
            raise Refusal("the master has not been started", "Start it first, and pass its result as master.")
        plan = replace(plan, launch=master.view.record.launch)
    secrets = {name: value for name, value in read_secrets(task.variables).items() if name in settings.secret_env}
    task.tell(view=task.remote.perform(Start(Claim(part, probe, plan, scratch.link_key(plan.launch.id), secrets))))
    return {"changed": True, "started": True}
