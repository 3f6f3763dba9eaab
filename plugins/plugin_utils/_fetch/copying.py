"""Bringing one node's files here, in slices. A file gets its name only when it is whole."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ...module_utils._job.model import Refusal
from ...module_utils._operations.output import ReadOutput, Slice, shown
from .._launch.remote import Remote
from .choice import Wanted

_BYTES_A_TRIP, _FILES_A_TRIP = 8 << 20, 2000
_DRAFTS = ".muster-partial"


def make_folder(root: Path) -> None:
    """One that we make ignores itself, so that a checkpoint does not become part of the next launch's source."""
    if not root.is_dir():
        root.mkdir(parents=True, exist_ok=True)
        (root / ".gitignore").write_text("*\n")


def is_here(each: Wanted, root: Path) -> bool:
    """By its size and time: to the microsecond, since not every filesystem keeps more."""
    with contextlib.suppress(OSError):
        found = (root / each.name).stat()
        return (found.st_size, found.st_mtime_ns // 1000) == (each.file.size, each.file.modified_ns // 1000)
    return False


class Copy:
    """A file that fails does not keep the others from being copied."""

    def __init__(self, root: Path, advance: Callable[[int], object]) -> None:
        """`advance` hears of all bytes, also of those that were already here."""
        self._root, self._advance = root, advance
        self.sent = 0
        self.failures: dict[Wanted, str] = {}

    def run(self, remote: Remote, folder: str, wanted: Sequence[Wanted]) -> None:
        for each in wanted:
            if os.path.isabs(each.name) or ".." in Path(each.name).parts:
                summary = f"the node names a file {shown(each.name)!r}, which is outside the output folder"
                raise Refusal(summary, "Check that node.")
        for trip in self._trips(wanted):
            reads = remote.perform(ReadOutput(folder, tuple(part for _each, part in trip)))
            for (each, part), read in zip(trip, reads, strict=True):
                failure = read.failure or self._write(each, part, base64.b64decode(read.base64))
                if failure:
                    self.failures[each] = failure
                    with contextlib.suppress(OSError):  # on a full disk, smaller files need its room
                        _draft(each, self._root).unlink()

    def _write(self, each: Wanted, part: Slice, data: bytes) -> str:
        """Returns why it failed, if it did."""
        draft = _draft(each, self._root)
        try:
            draft.parent.mkdir(exist_ok=True)
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.seek(part.start)
                file.write(data)
            if part.start + part.size == each.file.size:
                _finish(each, self._root)
        except OSError as error:
            return f"cannot write it on the controller: {error.strerror}"
        self.sent += part.size
        self._advance(part.size)
        return ""

    def _trips(self, wanted: Sequence[Wanted]) -> Iterator[list[tuple[Wanted, Slice]]]:
        trip: list[tuple[Wanted, Slice]] = []
        room = _BYTES_A_TRIP
        for each in wanted:
            draft, size = _draft(each, self._root), each.file.size
            if is_here(each, self._root):
                self._advance(size)
                continue
            start = min(draft.stat().st_size, size) if draft.exists() else 0
            self._advance(start)
            while each not in self.failures:
                part = Slice(each.file, start, min(size - start, room))
                trip.append((each, part))
                start, room = start + part.size, room - part.size
                if not room or len(trip) == _FILES_A_TRIP:
                    yield trip
                    trip, room = [], _BYTES_A_TRIP
                if start == size:
                    break
        if trip:
            yield trip


def _draft(each: Wanted, root: Path) -> Path:
    """It is named after the file's size and time, so that only the same file is resumed."""
    name = hashlib.sha256(os.fsencode(each.name)).hexdigest()[:32]
    return root / _DRAFTS / f"{name}.{each.file.size}-{each.file.modified_ns}"


def _finish(each: Wanted, root: Path) -> None:
    draft, path = _draft(each, root), root / each.name
    draft.chmod(each.file.mode)
    os.utime(draft, ns=(each.file.modified_ns, each.file.modified_ns))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path)
    for outdated in draft.parent.glob(f"{draft.stem}.*"):
        outdated.unlink()
