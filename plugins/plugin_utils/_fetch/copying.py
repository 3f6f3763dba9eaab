"""Copying one node's output files, from where an earlier fetch has got to."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from ...module_utils._job.model import Refusal
from ...module_utils._node.storage import shown
from ...module_utils._operations.read import Part
from .._launch.remote import Remote
from .._output.meter import Meter
from .choice import Wanted
from .download import Download, download

_DRAFTS = ".muster-partial"


def make_folder(root: Path) -> None:
    """One that we make ignores itself, so that a checkpoint does not become part of the next launch's source."""
    if not root.is_dir():
        root.mkdir(parents=True, exist_ok=True)
        (root / ".gitignore").write_text("*\n")


def tidy(root: Path) -> None:
    """Once all hosts are done. The folder of drafts stays only if there is something to resume."""
    with contextlib.suppress(OSError):
        (root / _DRAFTS).rmdir()


def is_here(each: Wanted, root: Path) -> bool:
    """By its size and time: to the microsecond, since not every filesystem keeps more."""
    with contextlib.suppress(OSError):
        found = (root / each.name).stat()
        return (found.st_size, found.st_mtime_ns // 1000) == (each.file.size, each.file.modified_ns // 1000)
    return False


class Copy:
    """A file that fails does not keep the others from being copied."""

    def __init__(self, root: Path, meter: Meter) -> None:
        self._root, self._meter = root, meter
        self.sent = 0
        self.failures: dict[Wanted, str] = {}

    def run(self, remote: Remote, wanted: Sequence[Wanted]) -> None:
        for each in wanted:
            if os.path.isabs(each.name) or ".." in Path(each.name).parts:
                summary = f"the node names a file {shown(each.name)!r}, which is outside the output folder"
                raise Refusal(summary, "Check that node.")
        files = {each: self._plan(each) for each in wanted if not is_here(each, self._root)}
        self._meter.skip(sum(files[each].part.start if each in files else each.file.size for each in wanted))
        download(remote, list(files.values()), self._advance)
        for each, file in files.items():
            if not file.is_whole:
                here = file.error and f"cannot write it on the controller: {file.error.strerror}"
                self.failures[each] = here or file.failure

    def _plan(self, each: Wanted) -> Download:
        draft, file = _draft(each, self._root), each.file
        start = min(draft.stat().st_size, file.size) if draft.exists() else 0
        part = Part(file.quoted_path, start, file.size, file.modified_ns)
        return Download(part, draft, functools.partial(_finish, each, self._root))

    def _advance(self, size: int) -> None:
        self.sent += size
        self._meter.advance(size)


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
