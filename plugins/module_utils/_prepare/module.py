"""Runs a step as an Ansible module, and decides what a lack of root leads to."""

from __future__ import annotations

import os
from contextlib import nullcontext
from typing import Any, Callable, Mapping

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.parsing.convert_bool import boolean

from .._job.terminal import printable
from .base import Machine, NeedsRootError, Outcome, StepError, locked, run, skip

STATE = {"type": "str", "choices": ["present", "absent"], "default": "present"}
ESCALATE = {"type": "str", "default": "false"}
OPTIONAL = {"type": "bool", "default": False}

Step = Callable[[Machine, Mapping[str, Any]], Outcome]


def run_step(step: Step, **options: Mapping[str, Any]) -> None:
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    machine = Machine(check=module.check_mode)
    alters_system = "escalate" in options and machine.uid == 0 and not machine.check
    if alters_system:
        os.umask(0o022)  # The next run reads root's records before it asks for root.
    try:
        with locked(machine.top / "run/muster-prepare.lock") if alters_system else nullcontext():
            result = result_of(step, machine, module.params)
    except StepError as error:
        module.fail_json(msg=printable(str(error)))
    except OSError as error:
        module.fail_json(msg=f"{error}. Check the path, its permissions and the free space.")
    module.exit_json(**result)


def result_of(step: Step, machine: Machine, params: Mapping[str, Any]) -> dict[str, Any]:
    escalate = _escalation(params.get("escalate", False))
    try:
        outcome = step(machine, params)
    except NeedsRootError as error:
        if escalate or (escalate is None and run("sudo", "-n", "true").returncode == 0):
            return {"changed": False, "status": "needs_root", "msg": str(error), **error.facts}
        if not params.get("optional"):
            raise
        outcome = skip(str(error), error.facts)
    status = "skipped" if outcome.skipped else "changed" if outcome.changed else "ok"
    return {"changed": outcome.changed, "status": status, "msg": outcome.message, **outcome.facts}


def _escalation(value: object) -> bool | None:
    """Whether the caller will repeat the step as root. None leaves it to whether sudo needs no password."""
    if value in ("auto", "", None):
        return None
    try:
        return bool(boolean(value))
    except TypeError:
        raise StepError(f"prepare_become is {value!r}. Use auto, true or false.") from None
