"""Looks through one root for what may be checkpoints. A look at a folder that has not changed costs one system call."""

from __future__ import annotations

import collections
import contextlib
import glob
import itertools
import math
import os
import posixpath
import re
import stat
import time
from typing import Callable, Collection, Iterable, Iterator, NamedTuple

from .._node import vaults
from . import names
from .copying import DRAFT
from .layouts.registry import SIGN
from .model import File, Found
from .roots import OUTPUT, Root
from .vault import stamp_of

_DEEPEST, _MOST_FOLDERS, _MOST_SUBFOLDERS = 8, 2000, 200
_MOST_FILES = 20000
"""Of all that a look finds, since the link carries their names."""
_MOST_FOUND, _MOST_UNTELLING, _MOST_DATED = 32, 32, 2000
_NEWEST = 3
"""Of each series, by number and by time."""
_SETTLED_SECONDS = 2
_LARGEST_POINTER = 4096
_NEVER = re.compile(r"\..*|__pycache__|wandb|node_modules|site-packages")
_ENDS_NUMBERED = re.compile(rf"(?:{names.NUMBERED.pattern})$", re.IGNORECASE)
_NO_PART = re.compile(rf".*\.log|events\.out\..*|.*{re.escape(DRAFT)}")

IsKnown = Callable[[str, File], bool]


class _Listing(NamedTuple):
    folders: list[str]
    """To look into."""
    numbered: list[str]
    """Folders that are named like one save."""
    files: list[str]
    """Those that may be checkpoints by themselves."""
    pointers: list[str]
    has_sign: bool


class Finder:
    def __init__(self, root: Root, others: Collection[str], is_shipped: IsKnown, was_laid: IsKnown) -> None:
        """`others` are the paths of other roots. The two functions tell the files that the ranks have not written."""
        self._root, self._others, self._is_shipped, self._was_laid = root, others, is_shipped, was_laid
        self._listings: dict[str, tuple[int, _Listing]] = {}
        self._facts: dict[str, File] = {}
        self._earlier: dict[str, File] = {}

    def look(self) -> list[Found]:
        self._earlier, self._facts = self._facts, {}
        found = [each for each in (self._named() if self._root.patterns else self._walk()) if each]
        found.sort(key=lambda each: max((file.time for file in each.files.values()), default=math.inf), reverse=True)
        totals = itertools.accumulate(len(each.files) for each in found[:_MOST_FOUND])
        return [each for each, total in zip(found, totals) if total <= _MOST_FILES]

    def _walk(self) -> Iterator[Found | None]:
        waiting, earlier, self._listings = collections.deque([""]), self._listings, {}
        while waiting and len(self._listings) < _MOST_FOLDERS:
            folder = waiting.popleft()
            listing = self._listing(folder, earlier)
            below = listing.folders if folder.count("/") < _DEEPEST else []
            saved = [name for name in below if _is_of_a_save(name) and self._listing(name, earlier).has_sign]
            if listing.has_sign or saved[1:]:
                below = [name for name in below if name not in saved]
                files = self._files_in([folder, *saved], deep=False)
                yield self._folder(folder, files if _ENDS_NUMBERED.search(folder) else filter(_is_of_a_save, files))
            else:
                yield from self._loose(listing.files)
            for name in listing.numbered:
                members = list(itertools.islice(self._files_in([name], deep=True), _MOST_FILES + 1))
                if _holds_saves(self._listing(name, earlier)) or self._has_shipped(members):
                    waiting.append(name)
                elif any(names.STATE.fullmatch(each) or each.endswith("config.json") for each in members):
                    yield self._folder(name, members)
                elif not any(files for _parent, _folders, files in os.walk(f"{self._root.path}/{name}")):
                    yield self._folder(name, ())
            waiting += below

    def _has_shipped(self, members: Iterable[str]) -> bool:
        """Whether any has the name of a shipped file, as in a project with the folders `step1` and `step2`."""
        return any(self._is_shipped(name, File(0, 0)) for name in members)

    def _named(self) -> Iterator[Found | None]:
        root, self._listings = self._root.path, {}
        matches = {
            path for each in self._root.patterns for path in glob.glob(f"{glob.escape(root)}/{each}", recursive=True)
        }
        real = [name for name in (path[len(root) + 1 :].rstrip("/") for path in matches) if not _is_draft(name)]
        kept = [name for name in self._newest(real, names.key_of) if not os.path.islink(f"{root}/{name}")]
        folders = [name for name in kept if os.path.isdir(f"{root}/{name}")]
        yield from (self._folder(name, self._files_in([name], deep=True)) for name in folders)
        yield from self._loose([name for name in kept if name not in folders])

    def _listing(self, folder: str, earlier: dict[str, tuple[int, _Listing]]) -> _Listing:
        if folder not in self._listings:
            self._listings[folder] = 0, _Listing([], [], [], [], False)
            with contextlib.suppress(OSError):
                changed = _fresh_status(f"{self._root.path}/{folder}").st_mtime_ns
                is_recent = abs(time.time() - changed / 1e9) < _SETTLED_SECONDS  # it may change again in the same tick
                is_same = folder in earlier and earlier[folder][0] == changed
                self._listings[folder] = (
                    earlier[folder] if is_same else (0 if is_recent else changed, self._list(folder))
                )
        return self._listings[folder][1]

    def _list(self, folder: str) -> _Listing:
        path, folders, files, pointers, has_sign = os.path.join(self._root.path, folder), [], [], [], False
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.name)
                    continue
                if names.LATEST.match(entry.name):
                    pointers.append(entry.name)
                if entry.name.endswith(("pt", "pth", "tar", "bin", "pkl", "distcp", "metadata")):
                    has_sign = has_sign or bool(SIGN.fullmatch(entry.name))
                    files += [entry.name] if names.TORCH_FILE.fullmatch(entry.name) and not entry.is_symlink() else []
        # A folder with a vault is another job's output.
        theirs = {found[1] for found in map(vaults.NAME.fullmatch, folders) if found}
        folders = [name for name in folders if not (_NEVER.fullmatch(name) or name in theirs or _is_draft(name))]
        folders = [name for name in folders if os.path.join(path, name) not in self._others]
        numbered = set(filter(names.is_save_folder, folders))
        alike = [name for name in folders if name not in numbered and _ENDS_NUMBERED.search(name)]
        plain = sorted(set(folders).difference(numbered, alike))
        telling = [name for name in files if names.TELLING.search(name) or names.ROLE.match(name)]
        files = files if len(files) - len(telling) <= _MOST_UNTELLING else telling

        def below(found: Iterable[str]) -> list[str]:
            return [posixpath.join(folder, name) for name in found]

        return _Listing(
            self._newest(below(alike), str)
            + (below(plain) if len(plain) <= _MOST_SUBFOLDERS else self._newest(below(plain), str)),
            self._newest(below(numbered), str),
            self._newest(below(name for name in files if not _is_draft(name)), names.key_of),
            below(pointers[:_MOST_FOUND]),
            has_sign,
        )

    def _newest(self, paths: list[str], key_of: Callable[[str], str]) -> list[str]:
        """Those that belong to the last few saves of each series."""
        series: dict[str, dict[str, list[str]]] = {}
        for path in paths:
            key = key_of(path)
            series.setdefault(names.series_of(key), {}).setdefault(key, []).append(path)
        kept = []
        for saves in itertools.islice(series.values(), _MOST_FOUND):
            keys = sorted(saves, key=names.numbers_in)
            times = {key: self._time(saves[key][0]) for key in keys[-_MOST_DATED:]}
            dated = sorted(times, key=times.__getitem__)
            kept += [path for key in sorted({*keys[-_NEWEST:], *dated[-_NEWEST:]}) for path in saves[key]]
        return kept

    def _time(self, name: str) -> float:
        with contextlib.suppress(OSError):
            return os.lstat(f"{self._root.path}/{name}").st_mtime
        return 0

    def _files_in(self, folders: list[str], *, deep: bool) -> Iterator[str]:
        root = self._root.path
        for folder in folders:
            for parent, _folders, files in itertools.islice(os.walk(f"{root}/{folder}"), None if deep else 1):
                inside = parent[len(root) + 1 :]
                yield from (posixpath.join(inside, name) for name in files if not _NO_PART.fullmatch(name))

    def _folder(self, folder: str, members: Iterable[str]) -> Found | None:
        listed = list(itertools.islice(members, _MOST_FILES + 1))
        files = self._written(listed) if len(listed) <= _MOST_FILES else {}
        return self._found(folder, files, [folder], is_folder=True) if files or not listed else None

    def _loose(self, members: Iterable[str]) -> Iterator[Found]:
        saves: dict[str, dict[str, File]] = {}
        for name, file in self._written(members).items():
            saves.setdefault(names.key_of(name), {})[name] = file
        for key, files in saves.items():
            bases = [posixpath.basename(name) for name in files]
            # The snapshot is also where scripts download their pretrained weights.
            is_model = self._root.key == OUTPUT and any(map(names.ROLE.match, bases))
            is_telling = is_model or any(map(names.TELLING.search, bases))
            if self._root.patterns or is_telling or any(file.has_state for file in files.values()):
                yield self._found(key, files, list(files), is_folder=False)

    def _found(self, key: str, files: dict[str, File], paths: list[str], *, is_folder: bool) -> Found:
        is_named, pointers = bool(self._root.patterns), self._pointers(paths) if key else {}
        is_quiet = is_named and all(abs(time.time() - it.time / 1000) > _SETTLED_SECONDS for it in files.values())
        is_settled = is_quiet and not is_being_written(f"{self._root.path}/{name}" for name in files)
        return Found(self._root.key, key, is_folder, files, pointers, is_named, is_settled)

    def _pointers(self, paths: list[str]) -> dict[str, File]:
        folder, step, found = posixpath.dirname(paths[0]), names.step_in(paths[0]), []
        naming = re.compile(
            rf"(?<![\w.=-])({'|'.join(re.escape(posixpath.basename(path)) for path in paths)})(?![\w.=-])"
        )
        beside = self._listing(folder, {})
        for name in set(beside.pointers).difference(paths):
            text = _pointer_text(f"{self._root.path}/{name}")
            found += [name] if naming.search(text) or text.strip() == str(step) else []
        return self._written(found)

    def _written(self, members: Iterable[str]) -> dict[str, File]:
        for name in (members := sorted(members)):
            with contextlib.suppress(OSError):
                self._facts[name] = self._inspect(name)
        there = ((name, self._facts[name]) for name in members if name in self._facts)
        return {name: file for name, file in there if not (self._was_laid(name, file) or self._is_shipped(name, file))}

    def _inspect(self, name: str) -> File:
        path = f"{self._root.path}/{name}"
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return File(*stamp_of(status), link=os.readlink(path))
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a file")
        with open(path, "rb") as content:
            file = File(*stamp_of(os.fstat(content.fileno())), mode=status.st_mode & 0o666)
            if not names.HAS_FORMAT.fullmatch(name):
                return file
            if name in self._earlier and self._earlier[name].stamp == file.stamp:
                return self._earlier[name]
            from . import formats  # noqa: PLC0415 - only a job that has checkpoints pays for it

            return formats.inspect(name, content, file)


def _fresh_status(folder: str) -> os.stat_result:
    """NFS answers `stat` from its cache, but asks the server when something is opened."""
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return os.fstat(handle)
    finally:
        os.close(handle)


def _is_draft(name: str) -> bool:
    return bool(names.DRAFT.search(posixpath.basename(name)))


def _is_of_a_save(name: str) -> bool:
    """In a folder that is written again and again, and so may hold the job's other files too."""
    base = posixpath.basename(name)
    return bool(SIGN.fullmatch(base) or names.OF_A_SAVE.fullmatch(base) or names.ROLE.fullmatch(base))


def _holds_saves(listing: _Listing) -> bool:
    """Whether it is the folder of a whole run. DeepSpeed's folder inside a checkpoint does not count."""
    files = {names.key_of(name) for name in listing.files if names.is_numbered(name)}
    folders = [name for name in listing.numbered if not posixpath.basename(name).startswith("global_step")]
    return bool(folders) or len(files) > len(set(map(names.series_of, files)))


def _pointer_text(path: str) -> str:
    with contextlib.suppress(OSError):
        if os.path.islink(path):
            return os.readlink(path)
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_POINTER:
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read()
    return ""


def is_being_written(paths: Iterable[str]) -> bool:
    """A link under /proc has the mode with which the file was opened."""
    wanted = set(map(os.path.realpath, paths))
    for handle in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(handle) in wanted and os.lstat(handle).st_mode & stat.S_IWUSR:
                return True
    return False
