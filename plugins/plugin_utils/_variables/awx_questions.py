"""From the roles' argument specs to the questions of an AWX survey. Pure."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import Any

from ...module_utils._job.model import Refusal
from .specs import EntryPoint, Option, without_markup

_SEVERAL_LINES = ("*_command", "*_args", "*_env", "*_setup", "*_teardown", "*_sysctls", "*_sweep")


def variables_of(terms: Sequence[str], entries: Sequence[EntryPoint]) -> dict[str, Option]:
    """A term is ROLE or ROLE.ENTRY_POINT. Where two describe a variable, the later one counts."""
    known = {f"{entry.role}.{entry.name}".removesuffix(".main"): entry for entry in entries}
    options = {}
    for term in terms:
        if term not in known:
            raise Refusal(f"there is no role or entry point {term}", f"Use one of {', '.join(known)}.")
        options.update({option.name: option for option in known[term].options})
    return options


def questions(
    options: dict[str, Option], ask: Sequence[str], omit: Sequence[str], required: Collection[str]
) -> list[dict[str, Any]]:
    names: list[str] = []
    for pattern in ask:
        matching = [name for name in options if fnmatchcase(name, pattern)]
        if not matching:
            raise Refusal(f"{pattern} matches no variable of these roles", "See docs/reference/variables.md.")
        names += [name for name in matching if name not in names and not _matches(name, omit)]
    for name in set(required) - set(names):
        raise Refusal(f"{name} is required, but not asked", "Add it to ask, or take it out of required.")
    return [_question(options[name], required=name in required) for name in names]


def _question(option: Option, *, required: bool) -> dict[str, Any]:
    # No question has a default: AWX would pass it, even an empty one, as an extra variable, which beats the inventory.
    blank = f" Blank: the inventory's value, else {option.default}." if option.default and not required else ""
    question = {
        "variable": option.name,
        "question_name": option.name,
        "question_description": without_markup(option.meaning + blank),
        "required": required,
    }
    if option.choices:
        return {**question, "type": "multiplechoice", "choices": list(option.choices)}
    # The form leaves a blank answer out. With a least length, the API refuses one instead of passing it on.
    return {**question, "type": "textarea" if _matches(option.name, _SEVERAL_LINES) else "text", "min": 1}


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
