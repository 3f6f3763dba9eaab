"""Runs one of the flows for a role."""

from __future__ import annotations

import importlib
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._ansible.play_task import PlayTask
from ..plugin_utils._ansible.plugin import plain_failure
from ..plugin_utils._flows.actions import options_of, published, verdict_of
from ..plugin_utils._flows.crew import Crew
from ..plugin_utils._flows.launch import launch, lineup_of_play, submit
from ..plugin_utils._flows.task import Task
from ..plugin_utils._output.verdict import Verdict
from ..plugin_utils._variables import convert

# The file that has each. Only the one that is asked for is imported.
_FILES = {
    **dict.fromkeys(("status", "nodes", "diagnose", "stop", "clean"), "manage"),
    **dict.fromkeys(("shuffle_plan", "shuffle_run", "shuffle_compare"), "shuffle"),
    **{name: name for name in ("logs", "wait", "heal", "report", "fetch", "preflight")},
}
_SPEC: dict[str, dict[str, Any]] = {
    "run": {"type": "str", "choices": ["launch", *_FILES]},
    "engine": {"type": "str"},
    "default_name": {"type": "str", "default": ""},
    "arguments": {"type": "dict", "default": {}},
    "fail_with": {"type": "str"},
}


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        options = options_of(self, _SPEC)
        if options["fail_with"]:
            return plain_failure(options["fail_with"])
        task, name = PlayTask(self, task_vars or {}), options["default_name"] or options["engine"] or ""
        crew = Crew.of(task.hosts, lambda host: Task(task.bind(host), {}, name))
        own = Task(task.bind(task.host), {}, name)
        verdict = verdict_of(crew, lambda crew: _run(crew, options), own, options["engine"])
        return published(own, verdict, crew.answers)


def _run(crew: Crew, options: dict[str, Any]) -> Verdict:
    name, engine, variables = options["run"], options["engine"], crew.first.variables
    if name != "launch":
        module = importlib.import_module(f"..plugin_utils._flows.{_FILES[name]}", __package__)
        verdict: Verdict = getattr(module, name)(crew, **options["arguments"])
        return verdict
    waits = variables.read("job_wait")
    if engine in ("slurm", "folds"):
        return submit(crew, engine, waits=waits)
    asks_others = variables.get("_job_with_others", convert.flag, default=False)
    return launch(crew, lineup_of_play(crew, engine, asks_others=asks_others), waits=waits)
