"""What controller and nodes both know about `job_source`. Pure."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Dict, Mapping, Tuple

from .model import name_some

Listing = Dict[str, str]
"""The `fingerprint` of each file, by its path in the source. A folder is listed, with a final slash, only if its mode
is not FOLDER_MODE."""
FOLDER, FOLDER_MODE = "folder", 0o755
LARGE_FILE = 20_000_000
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


class SourceNeededError(Exception):
    """The node does not have this source yet. It has `held`, which need not be sent."""

    def __init__(self, held: Listing) -> None:
        super().__init__()
        self.held = held


def fingerprint(mode: int, content: str) -> str:
    """`content` is a file's hash, FOLDER, or what `link_to` gives."""
    return f"{mode:o} {content}"


def link_to(target: str) -> str:
    return f"-> {target}"


def content_of(fingerprinted: str) -> str:
    return fingerprinted.partition(" ")[2]


def mode_of(fingerprinted: str) -> int:
    return int(fingerprinted.partition(" ")[0], 8)


def target_of(fingerprinted: str) -> str:
    """Where a link points. Empty for anything else."""
    return fingerprinted.partition(f" {link_to('')}")[2]


def is_file(fingerprinted: str) -> bool:
    return content_of(fingerprinted) not in ("", FOLDER) and not target_of(fingerprinted)


def describe_changes(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    """Empty where there are none."""
    names = [name if name in before else f"{name} (new)" for name in after if before.get(name) != after[name]]
    return name_some([*names, *(f"{name} (removed)" for name in before if name not in after)], 10)


@dataclass(frozen=True)
class Shipment:
    """What a launch says about its source."""

    summary: str = ""
    changed: str = ""
    """Since the source that the node has."""
    to_storage: Dict[str, str] = field(default_factory=dict)
    """Links to folders that are not shipped, with their targets."""
    set_aside: Tuple[str, ...] = ()
    """Where the files of earlier launches have been moved."""

    def __str__(self) -> str:
        aside = self.set_aside and f"Starts from nothing. Earlier files go to {name_some(self.set_aside, 4)}"
        return "\n".join(filter(None, (self.summary, self.changed and f"Changed: {self.changed}", aside or "")))


@dataclass(frozen=True)
class Imports:
    """What a Python needs in order to import the shipped packages."""

    roots: Tuple[str, ...] = ()
    """Folders of the source."""
    inherited: str = ""
    """The PYTHONPATH that the node or the image gives it."""

    def variables(self, source: str, given: Mapping[str, str]) -> dict[str, str]:
        """`given` are the job's own."""
        first = [os.path.normpath(f"{source}/{root}") for root in self.roots]
        rest = given.get("PYTHONPATH", self.inherited)
        return {"PYTHONPATH": ":".join(filter(None, [*first, rest]))} if first else {}
