"""Limits on the depth and size of the user's YAML. A few lines of aliases can stand for billions of values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import yaml
from ansible.module_utils.common.yaml import SafeLoader

DEEPEST = 50
MOST_VALUES = 200_000
_CHARACTERS_PER_VALUE = 100
"""A long text counts as several values."""
_TOO_DEEP = f"nested at most {DEEPEST} deep"
_TOO_LARGE = f"at most {MOST_VALUES} values or 20 MB, with every alias written out"


def require_bounded_text(text: str | bytes) -> None:
    """Raises ValueError as a converter does, or YAMLError. It builds nothing, so any text is safe to give."""
    count, sizes = 0.0, dict[str | None, float]()
    opened: list[tuple[str | None, float]] = []
    for event in yaml.parse(text, SafeLoader):
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = _size_of(event.value)
            count += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = float("inf")  # for an alias inside its own anchor
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        _require_within(len(opened), count)


def require_bounded(value: Any) -> None:
    """The same for a value that Ansible has loaded, in which an alias is still one shared object."""
    count, waiting = 0.0, [(value, 0)]
    while waiting:
        item, depth = waiting.pop()
        count += _size_of(item)
        _require_within(depth, count + len(waiting))
        parts = item.values() if isinstance(item, Mapping) else item if isinstance(item, list | tuple) else ()
        waiting += [(part, depth + 1) for part in parts]


def _size_of(item: Any) -> float:
    return max(len(item) / _CHARACTERS_PER_VALUE, 1) if isinstance(item, str) else 1


def _require_within(depth: int, count: float) -> None:
    if depth > DEEPEST or count > MOST_VALUES:
        raise ValueError(_TOO_DEEP if depth > DEEPEST else _TOO_LARGE)
