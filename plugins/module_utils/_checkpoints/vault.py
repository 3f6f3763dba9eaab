"""What we keep for one root: notes of its versions, copies of their files, and what was set aside.

The vault is a hidden folder beside its root. There, a move or a hard link costs nothing, a reflink is possible, and
nodes that share the root share the vault. The job's folder has a link to it, or the vault itself if it cannot be there.
"""

from __future__ import annotations

import contextlib
import glob
import itertools
import json
import os
import shutil
import stat
from typing import Collection, Iterator

from .._job.codec import decode, encode
from .._job.folder import make_private, write_durably
from .._node import vaults
from .model import File, Version
from .names import LATEST, is_plain


def stamp_of(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns // 1_000_000


def has(path: str, file: File) -> bool:
    """Whether this very version of the file is at the path."""
    with contextlib.suppress(OSError):
        return os.readlink(path) == file.link if file.link else stamp_of(os.lstat(path)) == file.stamp
    return False


class Vault:
    def __init__(self, root: str, link: str) -> None:
        """`link` is the vault's name in the job's folder."""
        self.root, self.path, self._link = root, vaults.beside(root), link
        try:
            make_private(self.path)
            status = os.lstat(self.path)
            is_usable = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
            is_usable = is_usable and status.st_dev == os.stat(root).st_dev
        except OSError:
            is_usable = False
        if not is_usable:
            self._remove_if_empty()
            self.path = link
        self._versions: dict[str, Version] = {}
        self._unwritten: set[str] = set()

    def mark_in_use(self, job: str) -> None:
        """It must be repeated within a minute."""
        with contextlib.suppress(OSError):
            make_private(self.path)
            with open(self._in_use(job), "wb"):
                os.utime(self._in_use(job))

    def leave(self, job: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._in_use(job))
        self._remove_if_empty()

    def versions(self) -> list[Version]:
        """A note that is damaged counts as missing."""
        paths, known, found = glob.glob(f"{glob.escape(self.path)}/versions/*/version.json"), self._versions, {}
        for path in {*paths, *self._unwritten}:
            with contextlib.suppress(OSError, ValueError):
                if path not in known:
                    with open(path, "rb") as file:
                        known[path] = require_plain(decode(Version, json.load(file)))
                found[path] = known[path]
        self._versions = found
        return sorted(self._versions.values(), key=lambda version: version.order)

    def note(self, version: Version) -> None:
        """If the disk takes no note, it lasts for as long as this launch."""
        path = self._note_of(version.id)
        if self._versions.get(path) != version or path in self._unwritten:
            self._versions[path] = version
            self._unwritten.add(path)
            with contextlib.suppress(OSError):
                self.open()
                make_private(self._of(version.id))
                write_durably(path, json.dumps(encode(version)).encode())
                self._unwritten.remove(path)

    def forget(self, version_id: str) -> None:
        self._versions.pop(self._note_of(version_id), None)
        self._unwritten.discard(self._note_of(version_id))
        shutil.rmtree(self._of(version_id), ignore_errors=True)

    def keep_only(self, version_ids: Collection[str]) -> None:
        """Copies that have no note go too."""
        on_disk = map(os.path.basename, glob.glob(f"{glob.escape(self.path)}/versions/*"))
        for version_id in {*on_disk, *(each.id for each in self.versions())}.difference(version_ids):
            self.forget(version_id)

    def drop_files(self, version: Version) -> bool:
        """Those that take room, and whether there were any. The note stays, since they may still be in their place."""
        paths = [path for path, status in _files(f"{self._of(version.id)}/parts") if status.st_nlink == 1]
        for path in paths:
            os.unlink(path)
        return bool(paths)

    def drop_doubles(self, version: Version) -> None:
        """Remove the copies of files that are in their place, so that deleting the output frees its space."""
        for number, part in enumerate(version.parts):
            for name in (name for name, file in part.files.items() if has(f"{self.root}/{name}", file)):
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(self.place(version, number, name))

    def shows(self, version: Version, host: str) -> bool:
        """Whether the root has any file, however changed, of the host's part, or else of any part."""
        parts = [part for part in version.parts if part.host == host] or version.parts
        return any(
            os.path.lexists(f"{self.root}/{name}")
            for part in parts
            for name in part.files
            if not LATEST.match(os.path.basename(name)) or len(part.files) == 1
        )

    def place(self, version: Version, part: int, name: str) -> str:
        return f"{self._of(version.id)}/parts/{part}/{name}"

    def hash_note(self, version: Version, part: int, name: str) -> str:
        """The file that holds the hash with which a copy arrived."""
        return f"{self._of(version.id)}/parts/hashes/{part}/{name}"

    def locate(self, version: Version, part: int, name: str) -> str | None:
        """Here, or else in its place."""
        file = version.parts[part].files[name]
        return next(
            (path for path in (self.place(version, part, name), f"{self.root}/{name}") if has(path, file)), None
        )

    def held(self, version: Version) -> tuple[int, ...]:
        parts = enumerate(version.parts)
        return tuple(number for number, part in parts if all(self.locate(version, number, name) for name in part.files))

    def new_aside(self, attempt: int) -> str:
        """A free name for a folder. It is not made."""
        places = (f"{self.path}/aside/before-attempt-{attempt}{f'-{n}' * (n > 1)}" for n in itertools.count(1))
        return next(place for place in places if not os.path.lexists(place))

    @property
    def ledger(self) -> str:
        return f"{self.path}/laid.json"

    def own_bytes(self) -> int:
        """A hard link to a file in the root takes no space."""
        return sum(status.st_size for _path, status in _files(self.path) if status.st_nlink == 1)

    def open(self) -> None:
        """Before anything lasting is put in."""
        make_private(self.path)
        if self.path != self._link and os.path.realpath(self._link) != self.path:
            make_private(os.path.dirname(self._link))
            # The job may have had another output folder before, whose vault `clean` must still find.
            links = (f"{self._link}{f'-{n}' * (n > 1)}" for n in itertools.count(1))
            link = next(each for each in links if not os.path.lexists(each) or os.path.realpath(each) == self.path)
            with contextlib.suppress(FileExistsError):
                os.symlink(self.path, link)

    def _of(self, version_id: str) -> str:
        return f"{self.path}/versions/{version_id}"

    def _note_of(self, version_id: str) -> str:
        return f"{self._of(version_id)}/version.json"

    def _in_use(self, job: str) -> str:
        return f"{self.path}/{vaults.IN_USE}{job}"

    def _remove_if_empty(self) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(self.path)


def _files(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    for parent, _folders, files in os.walk(folder):
        for name in set(files) - {"version.json", "laid.json"}:
            with contextlib.suppress(OSError):
                yield f"{parent}/{name}", os.lstat(f"{parent}/{name}")


def require_plain(version: Version) -> Version:
    """Its names come from other nodes, and none may lead out of the root or the vault."""
    for part in version.parts:
        links = tuple(f"{name}/" for name, file in part.files.items() if file.link)
        if not (version.id.isalnum() and all(is_plain(name) and not name.startswith(links) for name in part.files)):
            raise ValueError(f"the checkpoint {version.name!r} names a file outside its folder")
    return version
