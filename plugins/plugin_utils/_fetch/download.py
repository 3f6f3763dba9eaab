"""Bringing one node's files here. A file gets its name only when it is whole."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from ...module_utils._job.model import Refusal
from ...module_utils._node.frames import Frame
from ...module_utils._operations.read import Part, ReadFiles
from .._launch.remote import Remote

_FILES_A_TRIP = 5000
_WORTH_HANGING_UP = 8 << 20


@dataclass
class Download:
    part: Part
    """What is still to come."""
    draft: Path
    finish: Callable[[], object]
    """Gives the draft its name."""
    is_whole: bool = False
    failure: str = ""
    """Why the node could not send it."""
    error: OSError | None = None
    """Why it could not be written here."""

    @property
    def is_over(self) -> bool:
        return bool(self.is_whole or self.failure or self.error)


class _HangUpError(Exception):
    """Much more is to come of a file that cannot be written."""


def quoted(path: str) -> str:
    return quote(os.fsencode(path))


def download(remote: Remote, files: Sequence[Download], advance: Callable[[int], object]) -> None:
    """A file that fails does not keep the others from being copied."""
    for first in range(0, len(files), _FILES_A_TRIP):
        while trip := [each for each in files[first : first + _FILES_A_TRIP] if not each.is_over]:
            with contextlib.suppress(_HangUpError):
                _make_trip(remote, trip, advance)


def _make_trip(remote: Remote, trip: Sequence[Download], advance: Callable[[int], object]) -> None:
    def take(frame: Frame) -> None:
        each = trip[frame.number]
        if not each.is_over:
            _write(each, frame.data)
            advance(0 if each.error else len(frame.data))
        if each.error and remote.streams and (each.part.size or 0) - each.part.start > _WORTH_HANGING_UP:
            raise _HangUpError

    sent = remote.perform(ReadFiles(tuple(each.part for each in trip), as_text=not remote.streams), take=take)
    for number, size in sent.sizes.items():
        trip[int(number)].part = replace(trip[int(number)].part, size=size)
    for number, why in sent.failures.items():
        trip[int(number)].failure = why
        _discard(trip[int(number)])


def _write(each: Download, data: bytes) -> None:
    try:
        each.draft.parent.mkdir(exist_ok=True)
        with open(os.open(each.draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(each.part.start)
            file.write(data)
            if not data:
                file.truncate()
        each.part = replace(each.part, start=each.part.start + len(data))
        if not data:
            each.finish()
            each.is_whole = True
    except OSError as error:
        each.error = error
        _discard(each)


def _discard(each: Download) -> None:
    """On a full disk, smaller files need its room."""
    with contextlib.suppress(OSError):
        each.draft.unlink()


def copy(remote: Remote, places: dict[Path, str], advance: Callable[[int], object] = int) -> dict[Path, Refusal]:
    """Copies each file on the node to its place here, as it is at that moment. Returns what went wrong, by place."""
    files = {}
    for into, path in places.items():
        draft = into.with_name(f".{into.name}.{os.getpid()}")
        files[into] = Download(Part(quoted(path)), draft, functools.partial(draft.replace, into))
    try:
        if remote.copies:
            for into, each in files.items():
                _copy_directly(remote, places[into], each)
        download(remote, list(files.values()), advance)
    finally:
        for each in files.values():
            _discard(each)
    return {into: _problem(places[into], into, each) for into, each in files.items() if not each.is_whole}


def _problem(path: str, into: Path, each: Download) -> Refusal:
    if each.error:
        return Refusal(f"cannot write {into} on the controller: {each.error.strerror}", "Correct that, or free space.")
    return Refusal(f"cannot read {path}: {each.failure}", "Check that file.")


def _copy_directly(remote: Remote, path: str, each: Download) -> None:
    """Where this fails, the download that follows says why."""
    with contextlib.suppress(OSError, Refusal):
        remote.copy(path, each.draft)
        each.draft.chmod(0o600)
        each.finish()
        each.is_whole = True
