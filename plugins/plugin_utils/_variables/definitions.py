"""The variables as `meta/variables.yml` defines them. That file explains each key.

It is read on import. Ansible imports an action once and then forks for each host and task, so all forks share it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from ansible.module_utils.common.yaml import SafeLoader

from . import convert, convert_slurm, convert_sweep

COLLECTION = Path(__file__).resolve().parents[3]
_CONVERTERS = (convert, convert_slurm, convert_sweep)


def load_yaml(path: Path) -> Any:
    return yaml.load(path.read_bytes(), SafeLoader)  # noqa: S506 - a safe one


@dataclass(frozen=True)
class Definition:
    name: str
    type: str
    doc: str
    range: Sequence[float] = ()
    choices: Sequence[str] = ()
    list: bool = False
    default: Any = None
    when_unset: str = ""
    same_everywhere: bool = False
    controller_only: bool = False
    secret: bool = False

    def convert(self, value: Any) -> Any:
        function = next(getattr(each, self.type) for each in _CONVERTERS if hasattr(each, self.type))
        arguments = self.choices or self.range
        if self.list:
            return tuple(function(item, *arguments) for item in convert.items(value))
        return function(value, *arguments)

    @property
    def default_value(self) -> Any:
        return None if self.default is None else self.convert(self.default)

    @property
    def default_text(self) -> str:
        """In Ansible's markup, or empty."""
        written = str(self.default).lower() if isinstance(self.default, bool) else self.default
        return self.when_unset or ("" if written is None else f"V({written})")


_FILE = load_yaml(COLLECTION / "meta/variables.yml")
ROLES: Mapping[str, Any] = _FILE["roles"]
REFUSED: Sequence[Mapping[str, Any]] = _FILE["refused"]
DEFINITIONS = {
    name: Definition(name, **keys)
    for role in ROLES.values()
    for name, keys in role["variables"].items()
    if "type" in keys
}


def described_by(role: str, name: str) -> Definition:
    """The definition, in that role's own words if it has some."""
    keys = ROLES[role]["variables"].get(name)
    return replace(DEFINITIONS[name], **{"when_unset": "", **keys}) if keys else DEFINITIONS[name]


def read_by(engine: str | None) -> tuple[str, ...]:
    """The variables of an engine. With None, those that all engines share."""
    starts = (*_FILE["every_engine"], *(_FILE["engines"][engine] if engine else ()))
    return tuple(name for name in DEFINITIONS if name.startswith(starts))


def stored_by(engine: str | None) -> tuple[str, ...]:
    """Those of `read_by` that go into the job's settings as they are."""
    return tuple(name for name in read_by(engine) if not DEFINITIONS[name].controller_only)


def same_everywhere() -> tuple[str, ...]:
    """The master's value of these rules the whole gang, so another host's own value would be ignored."""
    return tuple(name for name, definition in DEFINITIONS.items() if definition.same_everywhere)
