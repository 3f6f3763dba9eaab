"""Making the ranks import the shipped packages, whichever copies of them the job's environment has or gets later."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import re
from typing import Iterable, Mapping

from .._job.model import Refusal
from .._job.settings import Settings
from .._job.source import PROJECT_FILES, Imports
from . import snapshot, software
from .asking import call

_MARK = "muster-import-roots "
_PACKAGE_FOLDERS = ("", "src/", "lib/", "python/")
_MOST_CANDIDATES = 500
# In pyproject.toml and setup.cfg, other sections have names too.
_NAME = re.compile(
    r"""(?:^\[(?:project|tool\.poetry|metadata)\]\s*$(?:(?!^\[).)*?^|\bsetup\(.*?\b)name\s*=\s*["']?([\w.-]+)""",
    re.MULTILINE | re.DOTALL,
)


def question(source: str) -> tuple[str, ...]:
    """The arguments with which a Python gives its answer. Empty where the source has no package to ask about."""
    found = _candidates(source, snapshot.shipped_in(source)) if source else []
    if not found:
        return ()
    spec = importlib.util.find_spec(".import_roots_main", __package__)
    program = spec.loader.get_source(spec.name)  # type: ignore[union-attr]
    return ("-B", "-c", program, _MARK, source, json.dumps(found[:_MOST_CANDIDATES]))


def read_answer(output: bytes) -> Imports:
    """A Python that gives none cannot run the job either, which the check of the command reports."""
    try:
        answer = json.JSONDecoder().raw_decode(os.fsdecode(output).partition(f"\n{_MARK}")[2])[0]
    except ValueError:
        return Imports()
    for name, place in answer["stale"].items():
        raise Refusal(
            f"the ranks would import {name} from {place} and not from job_source, "
            "since that copy has compiled parts or an import hook",
            "Build the shipped code in job_setup, with `VENV/bin/pip install -e .`, or uninstall that copy.",
        )
    return Imports(tuple(answer["roots"]), answer["inherited"])


def on_host(settings: Settings, source: str, environ: Mapping[str, str]) -> Imports:
    """A command that is named by its whole path may belong to a Python that is not on the PATH."""
    words, environ = question(source), {**environ, **settings.env}
    beside = [os.path.dirname(word) for word in map(os.path.expanduser, settings.command[:1]) if os.path.isabs(word)]
    python = words and software.find_python({"PATH": ":".join([*beside, environ.get("PATH", os.defpath)])})
    if not python:
        return Imports()
    return read_answer(call([python, *words], environ, settings.start_timeout).stdout)


def _candidates(source: str, names: Iterable[str]) -> list[tuple[str, str, str]]:
    """Each project's folder in the source, the place of a package or module in it, and the project's name."""
    shipped = set(names)
    projects = {name[: name.rfind("/") + 1] for name in shipped if os.path.basename(name) in PROJECT_FILES}
    roots = {project + inside: (project, inside) for project in sorted(projects) for inside in _PACKAGE_FOLDERS}
    roots.setdefault("src/", ("", "src/"))
    roots = {root: each for root, each in roots.items() if f"{root}__init__.py" not in shipped}
    found = set()
    for name in (name for name in shipped if name.endswith(".py") and os.path.basename(name) != "setup.py"):
        parts = name.split("/")
        for depth in reversed(range(len(parts))):
            if root := roots.get("".join(f"{part}/" for part in parts[:depth])):
                found.add((root[0], root[1] + parts[depth]))
                break
    called = {project: _name_of(f"{source}/{project}") for project in projects}
    importable = (each for each in found if os.path.splitext(os.path.basename(each[1]))[0].isidentifier())
    return [(project, place, called.get(project, "")) for project, place in sorted(importable)]


def _name_of(project: str) -> str:
    """As installers spell it. Empty where no file states it."""
    for name in PROJECT_FILES:
        with contextlib.suppress(OSError), open(project + name, encoding="utf-8", errors="replace") as file:
            if match := _NAME.search(file.read()):
                return re.sub(r"[-_.]+", "_", match[1]).lower()
    return ""
