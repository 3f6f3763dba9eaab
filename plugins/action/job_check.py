"""Reads a host's variables, ships the source, and checks the node."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._operations.separate_steps import Check
from ..plugin_utils._tasks import steps
from ..plugin_utils._tasks.task import Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _check, **steps.NODE_OPTIONS)


def _check(task: Task) -> dict[str, Any]:
    heal = steps.heal_of(task)
    hosts = list(heal.settings) if heal else task.task_vars["ansible_play_hosts_all"]
    node = steps.read_node(task, hosts, task.options["engine"] or "torchrun", heal)
    probe = task.remote.perform_with_source(node.source, Check(node.part))
    task.tell(probe=probe, view=probe.view)
    return {"name": probe.settings.name, "procs": probe.hello.procs}
