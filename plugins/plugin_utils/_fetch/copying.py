"""Bringing one node's files here, in slices. A file gets its name only when it is whole."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ...module_utils._job.model import Refusal
from ...module_utils._operations.output import ReadOutput, Slice
from .._launch.remote import Remote
from .choice import Wanted

_BYTES_A_TRIP, _FILES_A_TRIP = 8 << 20, 2000
_DRAFTS = ".muster-partial"


def make_folder(root: Path) -> None:
    """One that we make ignores itself, so that a checkpoint does not become part of the next launch's source."""
    if not root.is_dir():
        root.mkdir(parents=True, exist_ok=True)
        (root / ".gitignore").write_text("*\n")


def copy(remote: Remote, folder: str, wanted: Sequence[Wanted], root: Path, advance: Callable[[int], object]) -> int:
    """Returns the bytes that were sent. `advance` also hears of those that were already here."""
    for each in wanted:
        if os.path.isabs(each.name) or ".." in Path(each.name).parts:
            raise Refusal(
                f"the node names a file {each.name!r}, which is outside the output folder", "Check that node."
            )
    sent = 0
    for trip in _trips(wanted, root, advance):
        for (each, part), text in zip(
            trip, remote.perform(ReadOutput(folder, tuple(p for _w, p in trip))), strict=True
        ):
            draft = _draft(each, root)
            draft.parent.mkdir(exist_ok=True)
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.seek(part.start)
                file.write(base64.b64decode(text))
            if part.start + part.size == each.file.size:
                _finish(each, root)
            sent += part.size
            advance(part.size)
    return sent


def _trips(
    wanted: Sequence[Wanted], root: Path, advance: Callable[[int], object]
) -> Iterator[list[tuple[Wanted, Slice]]]:
    trip: list[tuple[Wanted, Slice]] = []
    room = _BYTES_A_TRIP
    for each in wanted:
        path, draft, size = root / each.name, _draft(each, root), each.file.size
        # To the microsecond, since not every filesystem keeps more.
        if path.is_file() and (path.stat().st_size, path.stat().st_mtime_ns // 1000) == (
            size,
            each.file.modified_ns // 1000,
        ):
            advance(size)
            continue
        start = min(draft.stat().st_size, size) if draft.exists() else 0
        advance(start)
        while True:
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
