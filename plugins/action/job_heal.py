"""Decides whether a job is healed, and on which hosts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.merge import merge
from ..module_utils._job.settings import Settings
from ..plugin_utils._launch.healing import Terms, decide
from ..plugin_utils._output.verdict import views_of
from ..plugin_utils._tasks.task import REGISTERED, Task, run_task
from ..plugin_utils._variables.definitions import stored_by


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _heal, registered=REGISTERED)


def _heal(task: Task) -> dict[str, Any]:
    views = views_of(task.registered())
    job = merge(views)
    if job is None:
        return {"hosts": [], "offered": [], "donor": ""}
    read, spares = task.variables.read, [str(host) for host in task.task_vars["groups"].get("spares", ())]
    terms = Terms(spares, read("heal_max"), task.variables.force, read("heal_allow") or ())
    heal = decide(job, views, terms, lambda settings, model, host: _adapt(task, settings, model, host))
    task.tell(heal=heal, text=heal.why)
    if heal.spares and not heal.regrouping:
        donor = min((view for view in views if view.stands_by), key=lambda view: view.record is None).host
        return {"hosts": [], "offered": list(heal.spares), "donor": donor, "wait": False}
    has_spares = not set(heal.settings) <= set(job.record.launch.hosts)
    donor = job.record.node.host if has_spares else ""
    return {"hosts": list(heal.settings), "offered": [], "donor": donor, "wait": task.variables.read("job_wait")}


def _adapt(task: Task, settings: Settings, model: str, host: str) -> Settings:
    """What the inventory gives the two hosts differently is a trait of the host, and not of the job."""
    theirs, mine = (task.variables.of_host(each).given(stored_by(None)) for each in (model, host))
    defaults, fields, options = Settings("").variables(), {}, dict(settings.options)
    for name in {*theirs, *mine}:
        if theirs.get(name) == mine.get(name):
            continue
        if name in defaults:
            fields[name.removeprefix("job_")] = mine.get(name, defaults[name])
        elif name in mine:
            options[name] = mine[name]
        else:
            options.pop(name, None)
    return replace(settings, options=options, **fields)
