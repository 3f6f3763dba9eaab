"""A copy of a data set on the node's own disk.

Each state of the source has a folder of its own, in which unchanged files are hard links to the previous one's. So a
copy never changes under a job that reads it. Every file is compared with the source before a copy is handed out, so it
does not matter how an earlier run ended, or what a scratch cleaner has taken since.
"""

from __future__ import annotations

import contextlib
import fcntl
import glob
import hashlib
import os
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Iterator, NamedTuple, Sequence

from .._job.folder import make_private
from .._job.model import Refusal, Staged
from . import storage

_STREAMS = 8
_CHUNK = 4 << 20
_RETRY_SECONDS = 0.2


class _File(NamedTuple):
    name: str
    size: int
    modified: int
    executable: bool


class _NotStagedError(Exception):
    """Why the shared copy has to do."""


def require_source(source: str) -> None:
    if not os.path.isdir(source):
        raise Refusal(f"the folder {source}, to be staged, was not found", "Correct stage_source.")


def in_units(size: float) -> str:
    units = ["bytes", "KiB", "MiB", "GiB", "TiB"]
    while size >= 1024 and units[1:]:
        size, units = size / 1024, units[1:]
    return f"{size:.0f} bytes" if units[0] == "bytes" else f"{size:.1f} {units[0]}"


class Mirror:
    def __init__(self, source: str, scratch: str, keep_free: int) -> None:
        self._source, self._keep_free = os.path.normpath(source), keep_free
        self._root = f"{scratch.rstrip('/')}/muster-stage-{os.getuid()}"
        self._home = f"{self._root}/{hashlib.sha256(os.fsencode(self._source)).hexdigest()[:12]}"
        self._released = threading.Event()
        self._hold: IO[bytes] | None = None

    def stage(self, *, check_mode: bool = False) -> Staged:
        """Blocks until there is a whole copy, which stays until `release`. Anything less gives the source itself."""
        try:
            folders, files = self._scan()
            copy = f"{self._home}/{hashlib.sha256(ascii((folders, files)).encode()).hexdigest()[:12]}"
            if check_mode:
                return self._preview(copy, files)
            storage.make_own_folder(self._root, "stage_dir")
            make_private(self._home)
            # One lock for all data sets, so that two jobs do not both count on the same free room.
            with self._turn():
                return self._complete(copy, folders, files)
        except (_NotStagedError, OSError) as error:
            return Staged(self._source, local=False, why=str(error))
        except Refusal as refusal:
            return Staged(self._source, local=False, why=refusal.cause.summary)

    def release(self) -> None:
        """Also makes a `stage` in another thread give up."""
        self._released.set()
        if self._hold:
            self._hold.close()

    def _require_wanted(self) -> None:
        if self._released.is_set():
            raise _NotStagedError("the attempt ended first")

    def _scan(self) -> tuple[list[str], list[_File]]:
        folders, files = [], []
        for name, status in self._walk("", ()):
            if stat.S_ISDIR(status.st_mode):
                folders.append(name)
            elif stat.S_ISREG(status.st_mode):
                files.append(_File(name, status.st_size, status.st_mtime_ns, bool(status.st_mode & stat.S_IXUSR)))
        return folders, files

    def _walk(self, inside: str, above: tuple[tuple[int, int], ...]) -> Iterator[tuple[str, os.stat_result]]:
        """Links are followed: a fold's shards are often links into a pool that all folds share."""
        self._require_wanted()
        own = os.stat(f"{self._source}/{inside}")
        if (own.st_dev, own.st_ino) in above:
            raise _NotStagedError(f"the link {self._source}/{inside[:-1]} leads in a circle")
        for entry in sorted(os.scandir(f"{self._source}/{inside}"), key=lambda each: each.name):
            if entry.path == self._root:
                raise _NotStagedError("stage_dir lies inside stage_source")
            if entry.is_dir() or entry.is_file():
                yield inside + entry.name, entry.stat()
            if entry.is_dir():
                yield from self._walk(f"{inside}{entry.name}/", (*above, (own.st_dev, own.st_ino)))

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with open(f"{self._root}/lock", "ab") as lock:
            while not _try_lock(lock, fcntl.LOCK_EX):
                self._released.wait(_RETRY_SECONDS)
                self._require_wanted()
            yield

    def _copies(self) -> list[str]:
        return [entry.path for entry in os.scandir(self._home) if entry.is_dir()] if os.path.isdir(self._home) else []

    def _preview(self, copy: str, files: Sequence[_File]) -> Staged:
        copies, disk = self._copies(), self._root
        missing = [file for file in files if not any(_matches(f"{each}/{file.name}", file) for each in copies)]
        while not os.path.exists(disk):
            disk = os.path.dirname(disk)
        self._require_room(disk, missing)
        return Staged(copy, local=True, files=len(missing), bytes=sum(file.size for file in missing))

    def _complete(self, copy: str, folders: Sequence[str], files: Sequence[_File]) -> Staged:
        others = [each for each in self._copies() if each != copy]
        for draft in glob.glob(f"{glob.escape(self._home)}/draft-*"):  # of a run that was killed
            os.unlink(draft)
        for folder in ("", *folders):
            os.makedirs(f"{copy}/{folder}", exist_ok=True)
        missing = [
            file for file in files if not _matches(f"{copy}/{file.name}", file) and not _link(file, others, copy)
        ]
        for other in others:
            _remove_unless_read(other)
        try:
            self._require_room(copy, missing)
            with ThreadPoolExecutor(_STREAMS) as pool:
                list(pool.map(lambda file: self._copy(file, copy), missing))
        except OSError:  # most likely the disk has filled up, and the job will want the room
            _remove_unless_read(copy)
            raise
        self._hold = open(f"{copy}.readers", "ab")  # noqa: SIM115 - held until release
        fcntl.flock(self._hold, fcntl.LOCK_SH)
        if self._released.is_set():
            self._hold.close()
        return Staged(copy, local=True, files=len(missing), bytes=sum(file.size for file in missing))

    def _require_room(self, path: str, missing: Sequence[_File]) -> None:
        disk = os.statvfs(path)
        needed = sum(-(-file.size // disk.f_frsize) for file in missing) * disk.f_frsize
        free = disk.f_bavail * disk.f_frsize
        if missing and needed + self._keep_free > free:
            raise _NotStagedError(
                f"no room in {os.path.dirname(self._root)}: it takes {in_units(needed)}, {in_units(free)} are free, "
                f"and stage_keep_free is {in_units(self._keep_free)}"
            )

    def _copy(self, file: _File, copy: str) -> None:
        """A file gets its name only when all of it is on the disk."""
        self._require_wanted()
        source, draft = f"{self._source}/{file.name}", f"{self._home}/draft-{threading.get_ident()}"
        try:
            with open(source, "rb") as original, open(draft, "xb") as written:
                for chunk in iter(lambda: original.read(_CHUNK), b""):
                    self._require_wanted()
                    written.write(chunk)
                written.flush()
                os.fsync(written.fileno())
            if not _matches(source, file):
                raise _NotStagedError(f"{source} changed while it was being copied")
            os.chmod(draft, 0o500 if file.executable else 0o400)
            os.utime(draft, ns=(file.modified, file.modified))
            os.replace(draft, f"{copy}/{file.name}")
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft)


def _try_lock(file: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _matches(path: str, file: _File) -> bool:
    try:
        status = os.stat(path)
    except OSError:
        return False
    found = (status.st_size, status.st_mtime_ns, bool(status.st_mode & stat.S_IXUSR))
    return found == (file.size, file.modified, file.executable)


def _link(file: _File, others: Sequence[str], copy: str) -> bool:
    for other in others:
        if _matches(f"{other}/{file.name}", file):
            with contextlib.suppress(OSError):
                os.link(f"{other}/{file.name}", f"{copy}/{file.name}")
                return True
    return False


def _remove_unless_read(copy: str) -> None:
    with open(f"{copy}.readers", "ab") as readers:
        if _try_lock(readers, fcntl.LOCK_EX):
            shutil.rmtree(copy, ignore_errors=True)
            os.unlink(f"{copy}.readers")
