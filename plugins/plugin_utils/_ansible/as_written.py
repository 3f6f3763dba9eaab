"""A value as it stands in the user's YAML. Ansible gives 0.1 for 0.10, and 8 for 010."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from ansible import context

try:
    from ansible._internal._datatag._tags import Origin
except ImportError:  # before 2.19
    Origin = None  # type: ignore[assignment,misc]


def as_written(value: Any, raw: Any, keys: tuple[str, ...]) -> Any:
    """`value` with each scalar as its text, if that is found under one of these keys. `raw` is as Ansible gave it."""
    for text in _texts(raw):
        with contextlib.suppress(yaml.YAMLError, ValueError, RecursionError):
            for node in _under(yaml.compose(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), keys):
                with contextlib.suppress(LookupError):
                    return _restored(value, node)
    return value


def _texts(raw: Any) -> Iterator[bytes]:
    """The file that the value is from, and then the -e options, the strongest first."""
    first = raw[0] if isinstance(raw, list) and raw else raw
    places = [_file_of(each) for each in (raw, *(list(first)[:1] if isinstance(first, Mapping) else ()))]
    for option in (*(f"@{place}" for place in places if place), *reversed(context.CLIARGS.get("extra_vars", ()))):
        with contextlib.suppress(OSError):
            yield Path(option[1:]).expanduser().read_bytes() if option.startswith("@") else option.encode()


def _file_of(value: Any) -> str | None:
    origin = Origin and Origin.get_tag(value)  # type: ignore[truthy-function]
    return origin.path if origin else getattr(value, "ansible_pos", (None,))[0]


def _under(node: yaml.Node | None, keys: tuple[str, ...]) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        for key, child in node.value:
            yield from [child] if key.value in keys else _under(child, keys)
    elif isinstance(node, yaml.SequenceNode):
        for child in node.value:
            yield from _under(child, keys)


def _restored(value: Any, node: yaml.Node) -> Any:
    """Raises LookupError if the node is not where the value came from. What a template has made stays as it is."""
    if isinstance(node, yaml.ScalarNode) and (isinstance(value, str) or "{{" in node.value):
        if "{{" in node.value or value == node.value or node.tag == "!vault":
            return value
    elif isinstance(node, yaml.ScalarNode) and value in (yaml.safe_load(node.value), _as_json(node.value)):
        return node.value
    elif isinstance(node, yaml.SequenceNode) and isinstance(value, list) and len(value) == len(node.value):
        return list(map(_restored, value, node.value))
    elif isinstance(node, yaml.MappingNode) and isinstance(value, dict) and len(value) == len(node.value):
        return {
            key.value: _restored(item, child) for item, (key, child) in zip(value.values(), node.value, strict=True)
        }
    raise LookupError


def _as_json(text: str) -> float | str:
    """1e-3 is text to YAML, and a number in JSON."""
    with contextlib.suppress(ValueError):
        return float(text)
    return text
