"""Decides whether a job is healed, and on which hosts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.result import merge
from ..module_utils._job.settings import Settings
from ..plugin_utils import _convert as convert
from ..plugin_utils._healing import decide
from ..plugin_utils._settings import JOB, OPTIONS
from ..plugin_utils._step import REGISTERED, Step, run_step
from ..plugin_utils._variables import Variables
from ..plugin_utils._verdict import views_of


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _heal, registered=REGISTERED)


def _heal(step: Step) -> dict[str, Any]:
    views = views_of(step.registered())
    job = merge(views)
    if job is None:
        return {"hosts": [], "donor": ""}
    heal = decide(
        job,
        views,
        [str(host) for host in step.task_vars["groups"].get("spares", ())],
        most=step.variables.get("heal_max", convert.whole(), 3),
        force=step.variables.force,
        adapt=lambda settings, model, host: _adapt(step, settings, model, host),
    )
    step.tell(heal=heal, text=heal.why)
    has_spares = not set(heal.settings) <= set(job.record.launch.hosts)
    return {"hosts": list(heal.settings), "donor": job.record.node.host if has_spares else ""}


def _adapt(step: Step, settings: Settings, model: str, host: str) -> Settings:
    """What the inventory gives the two hosts differently is a trait of the host, and not of the job."""
    theirs, mine = (Variables(step.task_vars["hostvars"][each]).given({**JOB, **OPTIONS}) for each in (model, host))
    defaults, fields, options = Settings("", "").variables(), {}, dict(settings.options)
    for name in {*theirs, *mine}:
        if theirs.get(name) == mine.get(name):
            continue
        if name in JOB:
            fields[name.removeprefix("job_")] = mine.get(name, defaults[name])
        elif name in mine:
            options[name] = mine[name]
        else:
            options.pop(name, None)
    return replace(settings, options=options, **fields)
