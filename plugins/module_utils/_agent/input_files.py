"""What each node has of an earlier job's output folder, and which of that this node lacks."""

from __future__ import annotations

import contextlib
import os
import posixpath
import stat
from dataclasses import dataclass, field
from typing import Dict, Iterator, Mapping, Tuple

from .._checkpoints.copying import DRAFT
from .._checkpoints.model import File
from .._checkpoints.vault import has, stamp_of
from .._node import tree, vaults


@dataclass(frozen=True)
class Output:
    """What one node has of one job's output."""

    files: Dict[str, File]
    written: Tuple[str, ...] = ()
    """Those that the job's last launch has written on this node."""
    node_rank: int = 0
    elsewhere: Dict[str, str] = field(default_factory=dict)
    """Each other host that ran the job. With it, a subfolder that is here only if this node shares that host's disk."""


def files_in(folder: str) -> Iterator[tuple[str, File]]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not vaults.NAME.fullmatch(name)]
        theirs = (name for name in (*folders, *files) if not (name.endswith(DRAFT) or name.startswith(".muster-")))
        for path in (f"{parent}/{name}" for name in theirs):
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    link = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
                    yield path[len(folder) + 1 :], File(*stamp_of(status), mode=status.st_mode & 0o777, link=link)


def require_all_heard(outputs: Mapping[str, Output], folder: str, silent: Mapping[str, str]) -> None:
    for host, sign in (pair for output in outputs.values() for pair in output.elsewhere.items()):
        if host in silent and not (sign and os.path.isdir(f"{folder}/{sign}")):
            raise OSError(f"{host} has a part of it, and does not answer ({silent[host]})")


def missing_on(outputs: Mapping[str, Output], me: str) -> dict[str, dict[str, File]]:
    """By the host to ask. Of files with one name: this node's own work, else the first node's, else the newest."""
    best: dict[str, tuple[tuple[bool, bool, int, int], str]] = {}
    for host, output in outputs.items():
        written = set(output.written)
        for name, file in output.files.items():
            is_new = name in written
            merit = is_new, is_new and host == me, -output.node_rank * is_new, file.time
            best[name] = max(best.get(name, (merit, host)), (merit, host))
    folders = {folder for name in best for folder in _folders_above(name)}
    links = {name for name, file in outputs[me].files.items() if file.link}
    missing: dict[str, dict[str, File]] = {}
    for name, (_merit, host) in best.items():
        file, own = outputs[host].files[name], outputs[me].files.get(name)
        # One node may have a link to another disk where the next has the folder itself. Each keeps what it has.
        if (file.link and name in folders) or not links.isdisjoint(_folders_above(name)):
            continue
        if not (own and (own.stamp == file.stamp or (file.link and own.link == file.link))):
            missing.setdefault(host, {})[name] = file
    return missing


def put_in_place(arrived: str, path: str, file: File) -> None:
    """Another file of that name is set aside."""
    if os.path.lexists(path) and not has(path, file):
        with contextlib.suppress(FileNotFoundError):
            tree.set_aside(path)
    os.replace(arrived, path)


def _folders_above(name: str) -> Iterator[str]:
    while name := posixpath.dirname(name):
        yield name
