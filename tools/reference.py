"""Writes the pages that are made from the roles' argument specs: `make docs`."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from ansible_collections.muster.train.plugins.plugin_utils._variables.specs import (
    EntryPoint,
    Option,
    entry_points,
    without_markup,
)
from tools.lab.lab import ROOT

_MARK = "<!-- Made by `make docs` from the roles' meta/argument_specs.yml. Edit those. -->"
_INTRODUCTION = """\
Variables are flat, so `-e name=value`, `-e @job.yml`, the inventory and [AWX surveys](awx.md) all serve. Numbers,
booleans, lists and mappings may be given as text, such as `"4"`, `"true"` or JSON. An empty value means the default.

Each section is a role or one of its entry points, which `ansible-doc -t role muster.train.ROLE` shows too. The `job_`
variables under `torchrun` go with the other launch playbooks as well, whose sections list what they add or change."""
_FIRST = ("torchrun", "job")


def pages() -> dict[Path, str]:
    entries = sorted(entry_points(), key=_place)
    by_role = {role: list(own) for role, own in groupby(entries, lambda entry: entry.role)}
    readmes = {ROOT / "roles" / role / "README.md": _readme(role, own) for role, own in by_role.items()}
    return {ROOT / "docs/variables.md": "\n\n".join(_reference(list(_distinct(entries)))) + "\n", **readmes}


def _place(entry: EntryPoint) -> tuple[int, bool]:
    """Launching and managing come first, and the roles that prepare nodes last."""
    prepares = any(option.name == "prepare_state" for option in entry.options)
    return _FIRST.index(entry.role) if entry.role in _FIRST else len(_FIRST), prepares


def _distinct(entries: Sequence[EntryPoint]) -> Iterator[EntryPoint]:
    """Without a `main` that only stands for another entry point."""
    named = {(entry.role, entry.summary) for entry in entries if entry.name != "main"}
    return (entry for entry in entries if entry.name != "main" or (entry.role, entry.summary) not in named)


def _reference(entries: Sequence[EntryPoint]) -> Iterator[str]:
    yield from (f"# Variables\n\n{_MARK}", _INTRODUCTION)
    yield " · ".join(f"[{_title(entry)}](#{_anchor(entry)})" for entry in entries)
    for entry in entries:
        yield f"## {_title(entry)}\n\n{entry.summary}."
        yield "\n".join(["| Variable | Meaning | Default |", "|---|---|---|", *map(_row, entry.options)])


def _row(option: Option) -> str:
    choices = [choice for choice in option.choices if choice not in ("true", "false")]
    meaning = option.meaning + (f" One of {', '.join(f'V({choice})' for choice in choices)}." if choices else "")
    cells = (without_markup(text, "`").replace("|", "\\|") for text in (f"C({option.name})", meaning, option.default))
    return f"| {' | '.join(cells)} |"


def _readme(role: str, entries: Sequence[EntryPoint]) -> str:
    rows = "".join(
        f"| [`{entry.name}`](../../docs/variables.md#{_anchor(entry)}) | {entry.summary} |\n"
        for entry in _distinct(entries)
    )
    return (
        f"# muster.train.{role}\n\n{_MARK}\n\n| Entry point | Does |\n|---|---|\n{rows}\n"
        f"`ansible-doc -t role muster.train.{role}` lists the variables. "
        "[Your own playbooks](../../docs/own-playbooks.md) shows how to use a role.\n"
    )


def _title(entry: EntryPoint) -> str:
    return entry.role if entry.name == "main" else f"{entry.role}: {entry.name}"


def _anchor(entry: EntryPoint) -> str:
    return re.sub(r"\W+", "-", _title(entry))


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
