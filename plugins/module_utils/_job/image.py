"""A job's image, as its node has found it, and the folders that are mounted in it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Dict, Sequence

from .source import Imports


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    read_only: bool = False

    @classmethod
    def parse(cls, text: str) -> Mount:
        """From `src:dst[:ro]`. Without a target, the source has the same path inside."""
        parts = text.split(":")
        mode = parts.pop() if len(parts) > 1 and parts[-1] in ("ro", "rw") else "rw"
        if len(parts) > 2 or not all(parts) or not parts[-1].startswith(("/", "~", "@{")) or not text.isprintable():
            raise ValueError("mounts as src:dst or src:dst:ro, with an absolute dst and no colon in a path")
        return cls(parts[0], parts[-1], mode == "ro")


def on_host(path: str, mounts: Sequence[Mount]) -> str:
    """Where the host has what the container sees at this path."""
    for mount in sorted(mounts, key=lambda mount: len(mount.target), reverse=True):
        if is_within(path, mount.target):
            return mount.source + os.path.normpath(path)[len(mount.target) :]
    return path


def is_within(path: str, folder: str) -> bool:
    return f"{os.path.normpath(path)}/".startswith(f"{os.path.normpath(folder)}/")


@dataclass(frozen=True)
class Lookup:
    """What a name means inside the image."""

    program: str = ""
    is_file: bool = False
    first_line: str = ""
    """Of the program, if it is a script."""
    starts_ranks: bool = False


@dataclass(frozen=True)
class Image:
    """Found out once, in the check, since every look inside takes a container."""

    reference: str
    """What the runtime is given. For Docker it is the id, so that a tag that moves does not change a restart."""
    identity: str = ""
    """Equal on nodes that have the same image; empty where that cannot be told."""
    present: bool = True
    """False in check mode, which pulls nothing."""
    workdir: str = ""
    has_gpus: bool = False
    has_torch: bool = True
    lacks_workdir: bool = False
    """The host's folder of that name is mounted in its place."""
    environ: Dict[str, str] = field(default_factory=dict)
    """The variables that activate `job_venv`."""
    lookups: Dict[str, Lookup] = field(default_factory=dict)
    imports: Imports = field(default_factory=Imports)
    packages: Dict[str, str] = field(default_factory=dict)
