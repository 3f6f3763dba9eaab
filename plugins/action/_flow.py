"""Runs one of the flows for a role."""

from __future__ import annotations

import importlib
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._ansible.play_task import PlayTask
from ..plugin_utils._ansible.plugin import plain_failure
from ..plugin_utils._flows.actions import options_of, published, verdict_of
from ..plugin_utils._flows.crew import Crew
from ..plugin_utils._flows.task import Task

# The file of each, and the function if it has another name. Only the one that is asked for is imported.
_FLOWS = {
    "launch": "launch.launch_for_role",
    "exec": "inside.execute",
    **dict.fromkeys(("status", "nodes", "diagnose", "stop"), "manage"),
    **dict.fromkeys(("ls", "du"), "files"),
    **dict.fromkeys(("shuffle_plan", "shuffle_run", "shuffle_compare"), "shuffle"),
    **{name: name for name in ("logs", "wait", "heal", "rerun", "report", "fetch", "clean", "preflight")},
}
_SPEC: dict[str, dict[str, Any]] = {
    "run": {"type": "str", "choices": list(_FLOWS)},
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
        file, _dot, function = _FLOWS[options["run"]].partition(".")
        flow = getattr(
            importlib.import_module(f"..plugin_utils._flows.{file}", __package__), function or options["run"]
        )
        arguments = {"engine": options["engine"]} if options["run"] == "launch" else options["arguments"]
        verdict = verdict_of(crew, lambda crew: flow(crew, **arguments), own, options["engine"])
        return published(own, verdict, crew.answers)
