"""The options of `ansible-playbook`, which Ansible does not pass to plugins."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from ansible import context
from ansible.errors import AnsibleError
from ansible.parsing.splitter import parse_kv


class _Loader(yaml.SafeLoader):
    pass


_Loader.add_constructor("!unsafe", lambda _loader, node: node.value if isinstance(node.value, str) else None)


def is_syntax_check() -> bool:
    return bool(context.CLIARGS.get("syntax"))


def survey_answer(name: str, value: Any) -> Any:
    """The value of an extra variable as it was typed into an AWX survey.

    AWX writes each answer as `!unsafe '12:00:00'`. From 2.19 on, ansible-core reads that as if it had no quotes, and
    so gives 43200 for it, 1.1 for 1.10 and nothing for ~. So the file given with `-e @FILE` is read again.
    """
    return as_typed(value, written(context.CLIARGS.get("extra_vars", ())).get(name))


def extra_names() -> set[str]:
    """The variables that were given with -e."""
    options = context.CLIARGS.get("extra_vars", ())
    names = set(written(options))
    for option in (option for option in options if not option.startswith("@")):
        with contextlib.suppress(AnsibleError, TypeError, yaml.YAMLError):
            names.update(yaml.safe_load(option) if option.startswith("{") else parse_kv(option))
    return {name for name in names if isinstance(name, str)}


@cache
def written(extra_vars: Iterable[str]) -> dict[str, Any]:
    """The variables in the files among these -e options. A file that only Ansible can read is skipped."""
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
