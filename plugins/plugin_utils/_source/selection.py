"""Which files of a folder are shipped, and which stay behind.

In a repository, git says what is ignored. Elsewhere the ignore files are read here. That is also so in a folder that
git ignores as a whole and that is shipped all the same, since git would leave out everything in it.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ...module_utils._job.image import is_within
from ...module_utils._job.left_out import EXCLUDED, IGNORED
from ...module_utils._job.model import Revision
from . import env_file, git, ignore
from .git import Repository
from .links import Links

_NOT_WORTH_NAMING = (".git", "__pycache__")
_FETCHED_LOG = re.compile(r"(node|slurm|rank-[0-9]+)\.log")
_OUR_REPORT = b'<meta name="generator" content="muster.train">'
_ASKED_AT_ONCE = 5000


class Item(NamedTuple):
    name: str
    size: int = 0
    link: str = ""
    """Where it points on the nodes, if it is a symbolic link there."""


@dataclass(frozen=True)
class _Folder:
    name: str
    """In the source, with a final slash."""
    path: str
    rules: tuple[ignore.Rule, ...]
    repository: Repository | None = None
    asks_git: bool = False


class Selection:
    def __init__(self, root: Path, excluded: Sequence[str], own_files: Sequence[str], *, is_bundled: bool) -> None:
        """`own_files` are the run's own, and never shipped. Neither git nor the user has a say in a bundled source."""
        self._root, self._own_files, self._is_bundled = str(root), own_files, is_bundled
        self._top = (None if is_bundled else git.top_of(self._root)) or self._root
        self._prefix = "".join(f"{part}/" for part in root.relative_to(self._top).parts)
        self._excluded = ignore.parse([".git", *excluded], self._prefix)
        self._repository_at = functools.cache(Repository.at)
        self._repository: Repository | None = None
        self._is_committed = True
        self.links = Links(self._root)
        self.left_out: dict[str, str] = {}
        self.private: list[str] = []
        """Files of variables that may hold secrets. They are shipped only where the user names them with `!`."""

    def items(self) -> Iterator[Item]:
        """Files and links, in no particular order."""
        if self._is_bundled:
            return self._walk(_Folder("", self._root, ()))
        first = self._enter("", self._root, self._outer_rules())
        self._repository = first.repository
        return self._walk(first)

    def revision(self) -> Revision | None:
        """Call it after `items`."""
        repository, linked = self._repository, list(self.links.followed.values())
        if repository is None or not (self._root == repository.top or repository.tracks(self._root)):
            return None
        held = [path for path in linked if is_within(path, repository.top) and repository.tracks(path)]
        return repository.revision([self._root, *held], has_more=not self._is_committed or held != linked)

    def _outer_rules(self) -> tuple[ignore.Rule, ...]:
        """Those from above the source. A repository that ignores the very folder has no say in it."""
        everywhere = ignore.read(git.global_ignore_file(), self._prefix)
        prefix, rules = "", ignore.read(Path(self._top, ".git/info/exclude"))
        for part in Path(self._prefix).parts:
            rules += ignore.read(Path(self._top, prefix, ".gitignore"), prefix)
            if ignore.is_ignored(rules, prefix + part, is_folder=True):
                return tuple(everywhere)
            prefix += f"{part}/"
        return (*everywhere, *rules)

    def _enter(self, name: str, path: str, rules: tuple[ignore.Rule, ...]) -> _Folder:
        """A folder that is shipped, whatever the repository that holds it may say."""
        top = git.top_of(path)
        repository = self._repository_at(top) if top else None
        return _Folder(
            name, path, rules, repository, bool(repository and (path == top or not repository.ignored([path])))
        )

    def _walk(self, first: _Folder) -> Iterator[Item]:
        """Git is asked about many folders at once, and about none that stays behind."""
        waiting = [first]
        while waiting:
            found: list[tuple[_Folder, os.DirEntry[str]]] = []
            while waiting and len(found) < _ASKED_AT_ONCE:
                folder = waiting.pop()
                own_rules = ignore.read(Path(folder.path, ".gitignore"), self._prefix + folder.name)
                folder = replace(folder, rules=(*folder.rules, *own_rules))
                found += [(folder, entry) for entry in sorted(os.scandir(folder.path), key=lambda entry: entry.name)]
            asked: dict[Repository, list[str]] = {}
            for folder, entry in found:
                if folder.repository and folder.asks_git:
                    asked.setdefault(folder.repository, []).append(entry.path)
            ignored = {path for repository, paths in asked.items() for path in repository.ignored(paths)}
            for folder, entry in found:
                chosen = self._choose(folder, entry, git_ignores=entry.path in ignored)
                if isinstance(chosen, _Folder):
                    waiting.append(chosen)
                elif chosen:
                    yield chosen

    def _choose(self, folder: _Folder, entry: os.DirEntry[str], *, git_ignores: bool) -> Item | _Folder | None:
        name, is_link = folder.name + entry.name, entry.is_symlink()
        is_folder = os.path.isdir(entry.path) if is_link else entry.is_dir()
        is_tracked = bool(folder.repository and folder.repository.tracks(entry.path))
        is_ignored = (
            git_ignores if folder.asks_git else self._names(folder.rules, name, is_folder=is_folder and not is_link)
        )
        excluded = self._names(self._excluded, name, is_folder=is_folder)
        if (is_ignored and not is_tracked) if excluded is None else excluded:
            if entry.name not in _NOT_WORTH_NAMING:
                self.left_out[name + "/" * is_folder] = EXCLUDED if excluded else IGNORED
            return None
        is_special = not (is_folder or is_link or entry.is_file())
        is_own = (os.path.realpath(entry.path) if is_link else entry.path) in self._own_files
        is_private = not is_own and env_file.may_hold_secrets(entry, is_tracked=is_tracked)
        self.private += [name] * is_private
        if is_special or is_own or (is_private and excluded is None) or (not is_tracked and _is_our_output(entry)):
            return None
        if is_folder and not is_link:
            if os.path.exists(f"{entry.path}/.git") and not self._is_bundled:
                self._is_committed &= is_tracked
                return self._enter(f"{name}/", entry.path, ())
            is_wanted = is_ignored and excluded is False
            return replace(folder, name=f"{name}/", path=entry.path, asks_git=folder.asks_git and not is_wanted)
        self._is_committed &= is_tracked
        if not is_link:
            return Item(name, entry.stat().st_size)
        # To git a link is no folder, so `data/` does not name it. The user means what lies behind it.
        is_unwanted = is_folder and excluded is None and self._names(folder.rules, name, is_folder=True)
        return self._choose_link(folder, entry, is_needed=is_tracked or not is_unwanted)

    def _choose_link(self, folder: _Folder, entry: os.DirEntry[str], *, is_needed: bool) -> Item | _Folder | None:
        """A link that is not needed stays a link where it can, and brings no files with it."""
        name = folder.name + entry.name
        if text := self.links.text_of(name, entry.path, is_needed=is_needed):
            return Item(name, link=text)
        if not is_needed:
            self.left_out[f"{name}/"] = IGNORED
            return None
        target = self.links.follow(name, entry.path)
        return self._enter(f"{name}/", target, folder.rules) if entry.is_dir() else Item(name, entry.stat().st_size)

    def _names(self, rules: Sequence[ignore.Rule], name: str, *, is_folder: bool) -> bool | None:
        return ignore.is_ignored(rules, self._prefix + name, is_folder=is_folder)


def _is_our_output(entry: os.DirEntry[str]) -> bool:
    """A report or fetched logs, which would make every later launch a changed one."""
    if entry.name.endswith((".html", ".htm")) and os.path.isfile(entry.path):
        with open(entry.path, "rb") as file:
            return _OUR_REPORT in file.read(1024)
    is_attempt = entry.name.startswith("attempt-") and os.path.isdir(entry.path)
    return is_attempt and any(map(_FETCHED_LOG.fullmatch, os.listdir(entry.path)))
