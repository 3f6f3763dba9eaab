"""The folders in which a node looks for checkpoints."""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
from dataclasses import dataclass

from .._job.image import on_host
from .._job.plan import NodePlan

OUTPUT, SOURCE = "output", "source"


@dataclass(frozen=True)
class Root:
    key: str
    """The same on all nodes, though their paths may differ."""
    path: str
    seen_at: str
    """Where the ranks have it, which in a container may be elsewhere."""
    patterns: tuple[str, ...] = ()
    """Those of `job_checkpoints`, from this folder."""

    def split(self, name: str) -> tuple[str, str]:
        """A folder, and the name below it. Links are followed only in the folders that a pattern spells out."""
        fixed = ("/".join(_fixed_part(pattern)) for pattern in self.patterns)
        base = max((each for each in fixed if each and name.startswith(f"{each}/")), key=len, default="")
        return (f"{self.path}/{base}", name[len(base) + 1 :]) if base else (self.path, name)


def roots_of(plan: NodePlan) -> list[Root]:
    """The output folder is always the first."""
    places: dict[str, tuple[str, list[str]]] = {os.path.normpath(plan.output_dir): (OUTPUT, [])}
    if plan.site.source_dir and not plan.checkpoints:
        places.setdefault(plan.site.source_dir, (SOURCE, []))
    for number, pattern in enumerate(plan.checkpoints, 1):
        for place, key, rest in _anchored(pattern, plan, f"pattern-{number}"):
            places.setdefault(os.path.normpath(place), (key, []))[1].append(rest)
    return [Root(key, on_host(path, plan.mounts), path, tuple(rest)) for path, (key, rest) in places.items()]


def _anchored(pattern: str, plan: NodePlan, key: str) -> list[tuple[str, str, str]]:
    """A relative pattern counts in the output folder and in the working directory."""
    pattern, output = os.path.normpath(pattern), os.path.normpath(plan.output_dir)
    if pattern.startswith(f"{output}/"):
        return [(output, OUTPUT, pattern[len(output) + 1 :])]
    if not pattern.startswith(("/", "../")):
        workdir = SOURCE if plan.workdir == plan.site.source_dir else "workdir"
        return [(output, OUTPUT, pattern), (plan.workdir, workdir, pattern)]
    fixed = _fixed_part(pattern)
    return [(os.path.join(plan.workdir, "/".join([*fixed, ""])), key, "/".join(pattern.split("/")[len(fixed) :]))]


def _fixed_part(pattern: str) -> list[str]:
    """The folders before its first wildcard."""
    return list(itertools.takewhile(lambda step: not glob.has_magic(step), pattern.split("/")[:-1]))


class Election:
    """Of the nodes that share a folder, the one that makes a file there first looks after it."""

    def __init__(self, roots: list[Root], name: str) -> None:
        self._roots, self._name = roots, f".muster-{name}"
        self.won: list[Root] = []

    def run(self) -> None:
        """Every node must have run it before any calls `tidy`."""
        for root in self._roots:
            try:
                os.makedirs(root.path, exist_ok=True)
                os.close(os.open(f"{root.path}/{self._name}", os.O_CREAT | os.O_EXCL, 0o600))
            except FileExistsError:
                continue
            except OSError:  # a full or read-only disk, which is then taken for the node's own
                pass
            self.won.append(root)

    def tidy(self) -> None:
        for root in self.won:
            with contextlib.suppress(OSError):
                os.unlink(f"{root.path}/{self._name}")
