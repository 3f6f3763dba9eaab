"""What a plugin knows only through its private attributes, or can say only through undocumented keys."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Keywords:
    """How the playbook runs an action's task."""

    id: str
    """The same on every host, and different for every task."""
    check_mode: bool
    no_log: bool
    run_once: bool
    in_loop: bool
    throttle: int
    """0 for none."""


def keywords_of(action: Any) -> Keywords:
    task = action._task
    return Keywords(
        id=str(task._uuid),
        check_mode=bool(task.check_mode),
        no_log=bool(task.no_log),
        run_once=bool(task.run_once),
        in_loop=task.loop is not None or bool(task.loop_with),
        throttle=int(task.throttle or 0),
    )


def templar_of(plugin: Any) -> Any:
    """Of an action or a lookup."""
    return plugin._templar


def plain_failure(message: str) -> dict[str, Any]:
    """A result that fails its task. With `failed`, Ansible would print the message twice, and quote the task's YAML."""
    return {"failed_when_result": True, "msg": message}
