"""The task that every engine's module shares: start this host's part of a planned launch."""

from __future__ import annotations

from typing import Any

from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import Settings
from ...module_utils._operations.source import Archive
from ...module_utils._operations.start import MakePreview, Start
from .._ansible import scratch
from .._launch.answers import unseal
from .._launch.settings import read_secrets, read_settings
from .._output.describe import describe_preview
from .._source.source import Source
from .task import Task

OPTIONS: dict[str, dict[str, Any]] = {
    "checked": {"type": "dict", "required": True},
    "plan": {"type": "dict", "required": True},
    "master": {"type": "dict"},
}


def start(task: Task, engine: str | None = None) -> dict[str, Any]:
    checked, planned = unseal(task.options["checked"]), unseal(task.options["plan"])
    if not (checked and checked.probe and planned and planned.plan):
        raise Refusal("there is no plan for this host", "Pass the results of job_check and job_plan.")
    plan, settings = planned.plan, checked.probe.settings
    task.tell(name=settings.name, engine=settings.engine)
    if engine not in (None, settings.engine):
        raise Refusal(f"the plan is for {settings.engine}, not for {engine}", "Give job_check that engine.")
    if not plan.starts:
        return {"started": False}
    launch, learnt = plan.launch, (checked.probe.image, checked.probe.engine_env)
    if task.check_mode:
        preview = MakePreview(settings, task.host, launch, Archive(), *learnt)
        shown = task.remote.perform_with_source(_source(task, settings, is_heal=bool(launch.heals)), preview)
        task.tell(text=describe_preview(task.host, shown, settings.secret_env))
        return {"changed": True, "started": True}
    if task.host != launch.master.host:
        master = unseal(task.options["master"])
        if not (master and master.view and master.view.record and master.view.record.launch.id == launch.id):
            raise Refusal("the master has not been started", "Start it first, and pass its result as master.")
        launch = master.view.record.launch
    secrets = {name: value for name, value in read_secrets(task.variables).items() if name in settings.secret_env}
    key, force = scratch.link_key(launch.id), task.variables.force
    operation = Start(settings, task.host, launch, key, secrets, plan.doubted, plan.replace, force, *learnt)
    task.tell(view=task.remote.perform(operation))
    return {"changed": True, "started": True}


def _source(task: Task, settings: Settings, *, is_heal: bool) -> Source | None:
    if not settings.source:
        return None
    return Source(settings.source) if is_heal else read_settings(task.variables, settings.name, settings.engine)[1]
