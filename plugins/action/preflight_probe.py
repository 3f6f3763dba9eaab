"""A host's part in the tests that take several nodes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..module_utils._operations.preflight.all_reduce import AwaitAllReduce, StartAllReduce
from ..module_utils._operations.preflight.reach import Dismiss, Reach
from ..plugin_utils._launch.answers import unseal
from ..plugin_utils._launch.settings import read_secrets, read_settings
from ..plugin_utils._preflight.layout import schedule_of
from ..plugin_utils._preflight.model import AllReducePlan, Notes, notes_by_host
from ..plugin_utils._preflight.options import PreflightOptions
from ..plugin_utils._tasks.task import Task, run_task
from ..plugin_utils._variables.definitions import COLLECTION

_PROGRAM = COLLECTION / "roles/preflight/files/all_reduce.py"


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(
            self,
            task_vars,
            _probe,
            do={"type": "str", "choices": list(_STEPS), "required": True},
            after={"type": "list", "elements": "dict", "required": True},
        )


def _probe(task: Task) -> dict[str, Any]:
    answers = [replace(answer, host=task.host) for answer in map(unseal, task.options["after"]) if answer]
    task.tell(notes=encode(_STEPS[task.options["do"]](task, notes_by_host(answers).get(task.host, Notes()))))
    return {}


def _connect(task: Task, notes: Notes) -> Notes:
    if not (notes.layout and any(peer.host == task.host for peer in notes.layout.peers)):
        return Notes()
    timeout = PreflightOptions.read(task.variables).connect_timeout
    return Notes(reached=task.remote.perform(Reach(task.host, notes.layout.peers, timeout)))


def _stop_listening(task: Task, notes: Notes) -> Notes:
    echo_server = notes.inspection.echo_server if notes.inspection else None
    return Notes(listened=task.remote.perform(Dismiss(echo_server.process))) if echo_server else Notes()


def _start_all_reduce(task: Task, notes: Notes) -> Notes:
    if not (notes.layout and notes.layout.all_reduce and notes.inspection) or task.check_mode:
        return Notes()
    members, all_reduce = notes.layout.members, notes.layout.all_reduce
    settings, source = read_settings(task.variables, notes.inspection.settings.name, "torchrun", runs_command=False)
    start = StartAllReduce(
        settings,
        members[task.host],
        _PROGRAM.read_text(),
        schedule_of(task.host, members, all_reduce),
        read_secrets(task.variables),
        # It keeps its figures until Ansible's forks come round to this host.
        2 * _longest(all_reduce, settings.start_timeout),
    )
    return Notes(running=task.remote.perform_with_source(source, start))


def _await_all_reduce(task: Task, notes: Notes) -> Notes:
    if not (notes.layout and notes.layout.all_reduce and notes.inspection and notes.running and notes.running.process):
        return Notes()
    seconds = _longest(notes.layout.all_reduce, notes.inspection.settings.start_timeout)
    return Notes(timings=task.remote.perform(AwaitAllReduce(notes.running.process, notes.running.output, seconds)))


def _longest(all_reduce: AllReducePlan, importing: float) -> float:
    return importing + (all_reduce.groups[-1].round + 1) * all_reduce.round_seconds


_STEPS = {
    "connect": _connect,
    "stop_listening": _stop_listening,
    "start_all_reduce": _start_all_reduce,
    "await_all_reduce": _await_all_reduce,
}
