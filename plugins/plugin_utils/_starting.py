"""The step that every engine's module shares: start this host's part of a planned launch."""

from __future__ import annotations

from typing import Any

from ..module_utils._job.model import Refusal
from ..module_utils._job.settings import Settings
from ..module_utils._operations.source import Archive
from ..module_utils._operations.start import Rehearse, Start
from . import _scratch as scratch
from ._answers import unseal
from ._describe import describe_rehearsal
from ._settings import read_secrets, read_settings
from ._source import Source
from ._step import Step

OPTIONS: dict[str, dict[str, Any]] = {
    "checked": {"type": "dict", "required": True},
    "plan": {"type": "dict", "required": True},
    "master": {"type": "dict"},
}


def start(step: Step, engine: str | None = None) -> dict[str, Any]:
    checked, planned = unseal(step.options["checked"]), unseal(step.options["plan"])
    if not (checked and checked.probe and planned and planned.plan):
        raise Refusal("there is no plan for this host", "Pass the results of job_check and job_plan.")
    plan, settings = planned.plan, checked.probe.settings
    step.tell(name=settings.name, engine=settings.engine)
    if engine not in (None, settings.engine):
        raise Refusal(f"the plan is for {settings.engine}, not for {engine}", "Give job_check that engine.")
    if not plan.starts:
        return {"started": False}
    launch, learnt = plan.launch, (checked.probe.image, checked.probe.engine_env)
    if step.check_mode:
        rehearsal = Rehearse(settings, step.host, launch, Archive(), *learnt)
        shown = step.remote.perform_with_source(_source(step, settings, is_heal=bool(launch.heals)), rehearsal)
        step.tell(text=describe_rehearsal(step.host, shown, settings.secret_env))
        return {"changed": True, "started": True}
    if step.host != launch.master.host:
        master = unseal(step.options["master"])
        if not (master and master.view and master.view.record and master.view.record.launch.id == launch.id):
            raise Refusal("the master has not been started", "Start it first, and pass its result as master.")
        launch = master.view.record.launch
    secrets = {name: value for name, value in read_secrets(step.variables).items() if name in settings.secret_env}
    key, force = scratch.link_key(launch.id), step.variables.force
    operation = Start(settings, step.host, launch, key, secrets, plan.doubted, plan.replace, force, *learnt)
    step.tell(view=step.remote.perform(operation))
    return {"changed": True, "started": True}


def _source(step: Step, settings: Settings, *, is_heal: bool) -> Source | None:
    if not settings.source:
        return None
    return Source(settings.source) if is_heal else read_settings(step.variables, settings.name, settings.engine)[1]
