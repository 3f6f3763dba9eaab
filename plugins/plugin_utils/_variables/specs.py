"""The argument specs of all roles: those made from `meta/variables.yml`, and those of the roles that prepare nodes."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .definitions import COLLECTION, DEFINITIONS, load_yaml

_MARKUP = re.compile(r"\b(?:[VOE]\(((?:\\.|[^\\)])*)\)|[CM]\(([^)]*)\))")
_DEFAULT = re.compile(r"\s*\bDefault: (.*?)\.?$")


@dataclass(frozen=True)
class Option:
    name: str
    meaning: str
    default: str
    """In words, or empty. Like `meaning`, it is in Ansible's markup."""
    choices: tuple[str, ...]


@dataclass(frozen=True)
class EntryPoint:
    role: str
    name: str
    summary: str
    options: tuple[Option, ...]


def entry_points() -> list[EntryPoint]:
    return [
        EntryPoint(
            path.parents[1].name,
            name,
            entry["short_description"],
            tuple(_option(*item) for item in entry.get("options", {}).items()),
        )
        for path in sorted(COLLECTION.glob("roles/*/meta/argument_specs.yml"))
        for name, entry in load_yaml(path)["argument_specs"].items()
    ]


def documented_variables() -> set[str]:
    return {option.name for entry in entry_points() for option in entry.options}


def without_markup(text: str, quote: str = "") -> str:
    return _MARKUP.sub(lambda found: quote + (found[2] or re.sub(r"\\(.)", r"\1", found[1] or "")) + quote, text)


def _option(name: str, spec: Mapping[str, Any]) -> Option:
    written = spec["description"]
    meaning = " ".join(written if isinstance(written, list) else [written]).strip()
    default = ""
    if "default" in spec:
        value = spec["default"] if isinstance(spec["default"], str) else json.dumps(spec["default"])
        default = f"C({value})" if value else ""
    elif said := _DEFAULT.search(meaning):
        meaning, default = meaning[: said.start()], said[1]
    choices = tuple(str(choice) for choice in spec.get("choices", ()) if choice != "")
    if without_markup(default) in ("true", "false") and not choices:
        choices = ("true", "false", *(DEFINITIONS[name].choices if name in DEFINITIONS else ()))
    return Option(name, meaning, default, choices)
