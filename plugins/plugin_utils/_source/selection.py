"""Which files of a folder are shipped, and which stay behind."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import git, ignore

_NOT_WORTH_NAMING = (".git", "__pycache__")
_FETCHED_LOG = re.compile(r"(node|slurm|rank-[0-9]+)\.log")
_OUR_REPORT = b'<meta name="generator" content="muster.train">'


class Selection:
    def __init__(self, root: Path, excluded: Sequence[str], own_files: Sequence[str], *, in_repository: bool) -> None:
        """`own_files` are those that this run writes. With `in_repository`, one that holds the root has a say."""
        self._root, self._own_files, self._in_repository = str(root), own_files, in_repository
        self._prefix, self._rules = _outer_rules(root) if in_repository else ("", [])
        self._excluded = ignore.parse([".git", *excluded], self._prefix)
        self.tracked: set[str] = set()
        """Files, and the folders that hold them."""
        self.left_out: list[str] = []

    def files(self) -> Iterator[tuple[str, int]]:
        """The name and size of each."""
        if self._in_repository:
            self._note_tracked("")
        return self._walk("", self._rules, is_ignored=False)

    def _note_tracked(self, inside: str) -> None:
        for name in git.tracked(f"{self._root}/{inside}"):
            path = inside + name
            while path and path not in self.tracked:
                self.tracked.add(path)
                path = path.rpartition("/")[0]

    def _walk(self, inside: str, rules: list[ignore.Rule], *, is_ignored: bool) -> Iterator[tuple[str, int]]:
        """A folder that `is_ignored` is entered for the tracked files in it."""
        entries = sorted(os.scandir(f"{self._root}/{inside}"), key=lambda entry: entry.name)
        if inside and any(entry.name == ".git" for entry in entries):  # the outer rules end at another repository
            rules, is_ignored = [], False
            self._note_tracked(inside)
        rules = rules + _rules_in(f"{self._root}/{inside}", self._prefix + inside)
        for entry in entries:
            name, is_folder = inside + entry.name, entry.is_dir(follow_symlinks=False)
            ignored = is_ignored or bool(ignore.is_ignored(rules, self._prefix + name, is_folder=is_folder))
            excluded = ignore.is_ignored(self._excluded, self._prefix + name, is_folder=is_folder)
            is_tracked = name in self.tracked
            if (ignored and not is_tracked) if excluded is None else excluded:
                self.left_out += [] if entry.name in _NOT_WORTH_NAMING else [name + "/" * is_folder]
            elif entry.path in self._own_files or (not is_tracked and _is_our_output(entry)):
                continue
            elif is_folder:
                yield from self._walk(f"{name}/", rules, is_ignored=ignored and excluded is None)
            elif entry.is_symlink() and stays_link(self._root, entry.path):
                yield name, 0
            elif entry.is_file():
                yield name, entry.stat().st_size


def stays_link(root: str, path: str | Path) -> bool:
    """A link to a file outside the source would dangle on the nodes, so the file is shipped in its place."""
    if not os.path.islink(path):
        return False
    inside = not os.path.isabs(os.readlink(path)) and Path(path).resolve().is_relative_to(root)
    return not os.path.isfile(path) or inside


def _is_our_output(entry: os.DirEntry[str]) -> bool:
    """A report or fetched logs, which would make every later launch a changed one."""
    if entry.name.endswith((".html", ".htm")) and entry.is_file():
        with open(entry.path, "rb") as file:
            return _OUR_REPORT in file.read(1024)
    is_attempt = entry.name.startswith("attempt-") and entry.is_dir()
    return is_attempt and any(map(_FETCHED_LOG.fullmatch, os.listdir(entry.path)))


def _rules_in(folder: str | Path, prefix: str) -> list[ignore.Rule]:
    path = Path(folder, ".gitignore")
    lines = path.read_text("utf-8-sig", "surrogateescape").split("\n") if path.is_file() else []
    return ignore.parse(lines, prefix)


def _outer_rules(path: Path) -> tuple[str, list[ignore.Rule]]:
    """Of the repository that the source lies in, unless they ignore the very folder that the user asked for."""
    top = next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), path)
    prefix, rules = "", list[ignore.Rule]()
    for part in path.relative_to(top).parts:
        rules += _rules_in(top / prefix, prefix)
        if ignore.is_ignored(rules, prefix + part, is_folder=True):
            return "", []
        prefix += f"{part}/"
    return prefix, rules
