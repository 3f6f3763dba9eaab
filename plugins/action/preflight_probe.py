"""A host's part in the tests that take several nodes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import encode
from ..module_utils._operations.all_reduce import AwaitAllReduce, StartAllReduce
from ..module_utils._operations.reach import Dismiss, Reach
from ..plugin_utils._answers import unseal
from ..plugin_utils._preflight.layout import schedule_of
from ..plugin_utils._preflight.model import Drill, Notes, notes_by_host
from ..plugin_utils._preflight.wishes import Wishes, read_node_settings
from ..plugin_utils._settings import read_secrets
from ..plugin_utils._step import Step, run_step
from ..plugin_utils._variables import COLLECTION

_PROGRAM = COLLECTION / "roles/preflight/files/all_reduce.py"


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(
            self,
            task_vars,
            _probe,
            do={"type": "str", "choices": list(_STEPS), "required": True},
            after={"type": "list", "elements": "dict", "required": True},
        )


def _probe(step: Step) -> dict[str, Any]:
    answers = [replace(answer, host=step.host) for answer in map(unseal, step.options["after"]) if answer]
    step.tell(notes=encode(_STEPS[step.options["do"]](step, notes_by_host(answers).get(step.host, Notes()))))
    return {}


def _connect(step: Step, notes: Notes) -> Notes:
    if not (notes.layout and any(peer.host == step.host for peer in notes.layout.peers)):
        return Notes()
    timeout = Wishes.read(step.variables).connect_timeout
    return Notes(reached=step.remote.perform(Reach(step.host, notes.layout.peers, timeout)))


def _stop_listening(step: Step, notes: Notes) -> Notes:
    beacon = notes.surveyed.beacon if notes.surveyed else None
    return Notes(listened=step.remote.perform(Dismiss(beacon.process))) if beacon else Notes()


def _start_all_reduce(step: Step, notes: Notes) -> Notes:
    if not (notes.layout and notes.layout.drill and notes.surveyed) or step.check_mode:
        return Notes()
    members, drill = notes.layout.members, notes.layout.drill
    settings, source = read_node_settings(step.variables, notes.surveyed.settings.name)
    start = StartAllReduce(
        settings,
        members[step.host],
        _PROGRAM.read_text(),
        schedule_of(step.host, members, drill),
        read_secrets(step.variables),
        # It keeps its figures until Ansible's forks come round to this host.
        2 * _longest(drill, settings.start_timeout),
    )
    return Notes(running=step.remote.perform_with_source(source, start))


def _await_all_reduce(step: Step, notes: Notes) -> Notes:
    if not (notes.layout and notes.layout.drill and notes.surveyed and notes.running and notes.running.process):
        return Notes()
    seconds = _longest(notes.layout.drill, notes.surveyed.settings.start_timeout)
    return Notes(timings=step.remote.perform(AwaitAllReduce(notes.running.process, notes.running.output, seconds)))


def _longest(drill: Drill, importing: float) -> float:
    return importing + (drill.groups[-1].round + 1) * drill.round_seconds


_STEPS = {
    "connect": _connect,
    "stop_listening": _stop_listening,
    "start_all_reduce": _start_all_reduce,
    "await_all_reduce": _await_all_reduce,
}
