"""Values as they stand in the user's files. YAML makes 3.1 of 3.10, 8 of 010, 90 of 1:30 and False of no.

Ansible has parsed the files before any plugin runs, so they are read again. A value is found by the position that
Ansible has noted for it. JSON, INI and, before ansible-core 2.19, numbers have none, and are found by name.
"""

from __future__ import annotations

import contextlib
import functools
import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import yaml
from ansible import context
from ansible.errors import AnsibleError
from ansible.module_utils.common.yaml import SafeLoader

try:
    from ansible._internal._datatag._tags import Origin
except ImportError:  # before 2.19
    Origin = None  # type: ignore[assignment,misc]

_Position = tuple[int, int]
_NULL = "tag:yaml.org,2002:null"


@dataclass(frozen=True)
class Sources:
    """Where a play's variables come from."""

    loader: Any
    """Ansible's, which knows the files that the play has read, and opens vaulted ones."""
    inventories: Sequence[str]
    in_awx: bool
    """AWX parses extra variables and writes them anew, so an unquoted number in its file is not the user's text."""

    @classmethod
    def of(cls, templar: Any, variables: Mapping[str, Any]) -> Sources:
        loader = getattr(templar, "_engine", templar)._loader
        return cls(loader, variables.get("ansible_inventory_sources") or (), "awx_job_id" in variables)

    def as_written(self, value: Any, names: Sequence[str], hints: Iterable[Any] = ()) -> Any:
        """The value of a variable with one of these names, with its numbers, booleans and dates as the user's text.

        What Jinja has computed stays as it is. `hints` are other objects from the same place, such as the value before
        templating. Raises ValueError, as a converter does, where the files spell the value in more than one way.
        """
        if _is_text(value):
            return value
        hints = [value, *hints, *(list(value)[-1:] if isinstance(value, Mapping) else ())]
        for nodes in self._candidates(names, hints):
            readings = list(self._readings(value, nodes))
            if any(each != readings[0] for each in readings):
                raise ValueError("in quotes, because the files spell a number of it in two ways, as in 3.10 and 3.1")
            if readings:
                return readings[0]
        return self._parts_as_written(value)

    def _candidates(self, names: Sequence[str], hints: Sequence[Any]) -> Iterator[Sequence[yaml.Node]]:
        """Groups of nodes that may be the value's, the likeliest first."""
        places = [place for place in map(_place_of, hints) if place]
        for path, position in places:
            yield _document(self._text(path)).at.get(position, ())
        if not names:
            return
        for option in reversed(context.CLIARGS.get("extra_vars", ())):
            yield _document(self._text(option[1:]) if option.startswith("@") else option).top_level(names)
        roots = map(Path, self.inventories)
        inventories = [str(path) for root in roots for path in (root, *root.glob("*")) if path.is_file()]
        paths = dict.fromkeys([*(path for path, _position in places), *inventories, *self.loader._FILE_CACHE])
        texts = [text for text in map(self._text, paths) if any(name in text for name in names)]
        yield [node for text in texts for name in names for node in _document(text).named.get(name, ())]

    def _text(self, path: str) -> str:
        return _text_of(self.loader, path)

    def _readings(self, value: Any, nodes: Iterable[yaml.Node]) -> Iterator[Any]:
        for node in nodes:
            with contextlib.suppress(LookupError):
                yield self._restored(value, node)

    def _restored(self, value: Any, node: yaml.Node, *, is_item: bool = False) -> Any:
        """Raises LookupError if the value has not come from this node."""
        if isinstance(node, yaml.SequenceNode) and isinstance(value, list) and len(value) == len(node.value):
            return [self._restored(item, child, is_item=True) for item, child in zip(value, node.value, strict=True)]
        if isinstance(node, yaml.MappingNode) and isinstance(value, Mapping):
            yaml.constructor.SafeConstructor().flatten_mapping(node)
            children = {key.value: child for key, child in node.value}
            if len(children) != len(value):
                raise LookupError
            keys = {key: key if key in children else _spelling(key, children) for key in value}
            return {keys[key]: self._restored(item, children[keys[key]]) for key, item in value.items()}
        if not isinstance(node, yaml.ScalarNode):
            raise LookupError
        if re.search(r"\{[{%]", node.value) or node.tag == "!vault":
            return self._parts_as_written(value)
        is_unset = value is None and node.tag == _NULL and not is_item
        if is_unset or (self.in_awx and not node.style and node.value == str(value)):
            return value
        return _spelling(value, [node.value])

    def _parts_as_written(self, value: Any) -> Any:
        """Jinja can put a value together from others, which keep their own positions."""
        if isinstance(value, Mapping):
            return {key: self.as_written(item, ()) for key, item in value.items()}
        if isinstance(value, list):
            return [self.as_written(item, ()) for item in value]
        path, position = _place_of(value) or ("", (0, 0))
        nodes = _document(self._text(path)).at.get(position, ()) if path and not _is_text(value) else ()
        with contextlib.suppress(LookupError):
            return _spelling(value, [node.value for node in nodes if isinstance(node, yaml.ScalarNode)])
        return value


def _is_text(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_text, (*value, *value.values())))
    if isinstance(value, list):
        return all(map(_is_text, value))
    return not isinstance(value, int | float | date | None)


def _spelling(value: Any, texts: Iterable[str]) -> str:
    """The text that reads as this value. Raises LookupError if none does."""
    for text in texts:
        for read in (str, yaml.safe_load, json.loads):
            with contextlib.suppress(ValueError, yaml.YAMLError, RecursionError):
                if str(read(text)) == str(value):
                    return value if isinstance(value, str) else text
    raise LookupError


def _place_of(value: Any) -> tuple[str, _Position] | None:
    origin = Origin and Origin.get_tag(value)  # type: ignore[truthy-function]
    path, line, column = (
        (origin.path, origin.line_num, origin.col_num) if origin else getattr(value, "ansible_pos", (None, 0, 0))
    )
    return (path, (line or 0, column or 0)) if path else None


@functools.cache
def _text_of(loader: Any, path: str) -> str:
    with contextlib.suppress(AnsibleError):
        return str(loader._get_file_contents(path)[0].decode(errors="replace"))
    return ""


class _Document:
    """The nodes of a YAML, JSON or INI text, by position and by the name that they are the value of."""

    def __init__(self, text: str) -> None:
        self.at: dict[_Position, list[yaml.Node]] = defaultdict(list)
        self.named: dict[str, list[yaml.Node]] = defaultdict(list)
        self._root = _compose(text)
        if isinstance(self._root, yaml.CollectionNode):
            self._index(self._root)
        else:
            for name, written in _assignments(text):
                self.named[name] += filter(None, [_compose(written)])

    def top_level(self, names: Sequence[str]) -> list[yaml.Node]:
        pairs = self._root.value if isinstance(self._root, yaml.MappingNode) else ()
        return [child for key, child in pairs if key.value in names][-1:]

    def _index(self, node: yaml.Node) -> None:
        if node in self.at[_start_of(node)]:  # through an alias
            return
        self.at[_start_of(node)].append(node)
        for child in node.value if isinstance(node, yaml.SequenceNode) else ():
            self._index(child)
        for key, child in node.value if isinstance(node, yaml.MappingNode) else ():
            self.at[_start_of(key)].append(node)  # templating may drop a mapping's position, but not that of its keys
            self.named[str(key.value)].append(child)
            self._index(child)


def _start_of(node: yaml.Node) -> _Position:
    return node.start_mark.line + 1, node.start_mark.column + 1


_document = functools.cache(_Document)


def _compose(text: str) -> yaml.Node | None:
    with contextlib.suppress(yaml.YAMLError):
        node: yaml.Node | None = yaml.compose(text.encode(errors="replace"), SafeLoader)
        return node
    return None


def _assignments(text: str) -> Iterator[tuple[str, str]]:
    """An INI inventory has one on each line of a group's variables, and several on a host's line."""
    for line in text.splitlines():
        words = [line]
        with contextlib.suppress(ValueError):
            words += shlex.split(line, comments=True)
        for name, sign, written in (word.partition("=") for word in words):
            if sign and name.strip().isidentifier():
                yield name.strip(), written
