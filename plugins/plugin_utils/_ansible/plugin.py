"""What a plugin knows only through its private attributes, or can say only through undocumented keys."""

from __future__ import annotations

from typing import Any


def templar_of(plugin: Any) -> Any:
    """Of an action or a lookup."""
    return plugin._templar


def plain_failure(message: str) -> dict[str, Any]:
    """A result that fails its task. With `failed`, Ansible would print the message twice, and quote the task's YAML."""
    return {"failed_when_result": True, "msg": message}
