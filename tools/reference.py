"""Writes the files that are made from `meta/variables.yml` and the roles' argument specs: `make docs`."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from ansible_collections.muster.train.plugins.module_utils._job.settings import ENGINES, Settings
from ansible_collections.muster.train.plugins.plugin_utils._variables import definitions
from ansible_collections.muster.train.plugins.plugin_utils._variables.combinations import COMBINATIONS
from ansible_collections.muster.train.plugins.plugin_utils._variables.specs import (
    EntryPoint,
    Option,
    entry_points,
    without_markup,
)
from tools.lab.lab import ROOT

_MARK = "<!-- Made by `make docs` from meta/variables.yml and the roles' argument specs. -->"
_MADE = "Made by `make docs` from meta/variables.yml. Edit that file."
_INTRODUCTION = """\
Set a variable with `-e name=value`, in a job file (`-e @job.yml`), in the inventory or in an
[AWX survey](../guides/awx.md). Numbers, booleans, lists and mappings may be given as text, such as `"4"`, `"true"` or
JSON. A time is a number of seconds, or like `90s`, `15m`, `2h`, `7d` or `1:30:00`. An empty value means the default.

Each section is a role or one of its entry points. `ansible-doc -t role muster.train.ROLE` shows the same text. The
`job_` variables under `torchrun` also apply to the other launch playbooks, whose sections list only the differences."""
_FIELDS = """\
A job has a *launcher*, which starts its ranks, a *backend*, which gives it nodes, and a *workload*. The playbook or
module chooses them, and the result's `engine` names the choice. With `job_image` it also has a *runtime*: `docker` or
`apptainer`."""
_FIRST = ("torchrun", "job")


def definition_files() -> dict[Path, str]:
    specs: dict[str, list[str]] = {}
    for term in definitions.ROLES:
        role, _dot, entry = term.partition(".")
        specs.setdefault(role, ["---", f"# {_MADE}", "argument_specs:"]).extend(_entry_spec(term, entry or "main"))
    files = {ROOT / "roles" / role / "meta/argument_specs.yml": lines for role, lines in specs.items()}
    files[ROOT / "plugins/module_utils/_job/defaults.py"] = list(_node_defaults())
    return {path: "\n".join(lines) + "\n" for path, lines in files.items()}


def _entry_spec(term: str, entry: str) -> Iterator[str]:
    role = definitions.ROLES[term]
    yield from (f"  {entry}:", f"    short_description: {role['summary']}", "    description:")
    for paragraph in role["description"]:
        yield from ("      - >-", *_wrapped(paragraph, 8))
    yield "    options:"
    for name in role["variables"]:
        definition = definitions.described_by(term, name)
        default = f" Default: {definition.default_text}." if definition.default_text else ""
        yield from (f"      {name}:", "        type: raw", "        description: >-")
        yield from _wrapped(definition.doc + default, 10)


def _wrapped(text: str, indent: int) -> list[str]:
    lines = textwrap.wrap(text, 120 - indent, break_on_hyphens=False, break_long_words=False)
    return [" " * indent + line for line in lines]


def _node_defaults() -> Iterator[str]:
    yield f'"""The defaults that the nodes need. {_MADE}"""\n'
    yield "from __future__ import annotations\n\nfrom typing import Any\n\nDEFAULTS: dict[str, Any] = {"
    stored = {name for engine in ENGINES for name in definitions.stored_by(engine)}
    for name, definition in definitions.DEFINITIONS.items():
        value = definition.default_value
        if name in stored and value is not None:
            yield f'    "{name}": {json.dumps(value) if isinstance(value, str) else repr(value)},'
    yield "}"


def pages() -> dict[Path, str]:
    entries = sorted(entry_points(), key=_place)
    by_role = {role: list(own) for role, own in groupby(entries, lambda entry: entry.role)}
    readmes = {ROOT / "roles" / role / "README.md": _readme(role, own) for role, own in by_role.items()}
    made = {"variables": _reference(list(_distinct(entries))), "combinations": _combinations()}
    return {
        **{ROOT / f"docs/reference/{name}.md": "\n\n".join(parts) + "\n" for name, parts in made.items()},
        **readmes,
    }


def _combinations() -> Iterator[str]:
    yield from (f"# Combinations\n\n{_MARK}", _FIELDS)
    rows = ["| Engine | Launcher | Backend | Workload |", "|---|---|---|---|"]
    for engine, fields in ENGINES.items():
        settings = Settings("", **fields)
        launcher = f"`{settings.launcher}`" if "launcher" in fields else "by `job_launcher`"
        rows.append(f"| `{engine}` | {launcher} | `{settings.backend}` | `{settings.workload}` |")
    yield from ("\n".join(rows), "## Refused", "A launch refuses these before it asks any node.")
    rows = ["| Rule | Why | What to do |", "|---|---|---|"]
    for each in COMBINATIONS:
        for given in each.given:
            cells = (each.summary(given, "`"), each.why, each.remedy)
            rows.append(f"| {' | '.join(cells)} |")
    yield "\n".join(rows)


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
    shared = ", ".join(f"`{name}`" for name, each in definitions.DEFINITIONS.items() if each.same_everywhere)
    yield "## The same on all hosts"
    yield textwrap.fill(f"A launch is refused if one of these differs between hosts: {shared}.", 120)


def _row(option: Option) -> str:
    choices = () if "true" in option.choices else option.choices
    meaning = option.meaning + (f" One of {', '.join(f'V({choice})' for choice in choices)}." if choices else "")
    cells = (without_markup(text, "`").replace("|", "\\|") for text in (f"C({option.name})", meaning, option.default))
    return f"| {' | '.join(cells)} |"


def _readme(role: str, entries: Sequence[EntryPoint]) -> str:
    rows = "".join(
        f"| [`{entry.name}`](../../docs/reference/variables.md#{_anchor(entry)}) | {entry.summary} |\n"
        for entry in _distinct(entries)
    )
    return (
        f"# muster.train.{role}\n\n{_MARK}\n\n| Entry point | Does |\n|---|---|\n{rows}\n"
        f"`ansible-doc -t role muster.train.{role}` lists the variables. "
        "[Your own playbooks](../../docs/guides/own-playbooks.md) shows how to use a role.\n"
    )


def _title(entry: EntryPoint) -> str:
    return entry.role if entry.name == "main" else f"{entry.role}: {entry.name}"


def _anchor(entry: EntryPoint) -> str:
    return re.sub(r"\W+", "-", _title(entry))


if __name__ == "__main__":
    for files in (definition_files, pages):  # the pages are made from the argument specs
        for path, text in files().items():
            path.write_text(text, "utf-8")
