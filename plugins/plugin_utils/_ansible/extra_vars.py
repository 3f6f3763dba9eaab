"""A survey's answers as they were typed.

AWX writes each answer as `!unsafe '12:00:00'`. From 2.19 on, ansible-core reads that as if it had no quotes, and
so gives 43200 for it, 1.1 for 1.10 and nothing for ~. The text is still in the file.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import yaml


class _Loader(yaml.SafeLoader):
    pass


_Loader.add_constructor("!unsafe", lambda _loader, node: node.value if isinstance(node.value, str) else None)


@cache
def written(extra_vars: Iterable[str]) -> dict[str, Any]:
    """What the files among these -e options hold, less those that only Ansible can read."""
    found: dict[str, Any] = {}
    for path in (Path(option[1:]) for option in extra_vars if option.startswith("@")):
        with contextlib.suppress(OSError, TypeError, ValueError, yaml.YAMLError):
            found.update(yaml.load(path.read_bytes(), _Loader) if path.is_file() else {})  # noqa: S506 - a safe one
    return found


def as_typed(value: Any, text: Any) -> Any:
    """`text` wherever `value` is what YAML makes of it without quotes."""
    if isinstance(value, dict) and isinstance(text, dict):
        return {key: as_typed(item, text.get(key)) for key, item in value.items()}
    if isinstance(text, str) and isinstance(value, int | float | None):
        with contextlib.suppress(ValueError, yaml.YAMLError):
            return text if yaml.safe_load(text) == value else value
    return value
