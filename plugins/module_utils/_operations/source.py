"""How a source archive reaches a node, and how it is found there again."""

from __future__ import annotations

import base64
import contextlib
import io
import os
from dataclasses import dataclass
from typing import IO, Iterator

from .._job.folder import JobFolder
from .._job.model import Refusal
from .._node import snapshot
from .base import Operation, Target


@dataclass(frozen=True)
class Archive:
    """A small one comes with the request; a large one is sent as a file, and only to a node that lacks it."""

    inline: str = ""
    path: str = ""

    @contextlib.contextmanager
    def staged(self, folder: JobFolder, digest: str, *, keep: bool, fresh: bool = False) -> Iterator[str]:
        with contextlib.ExitStack() as held:
            file: IO[bytes] | None = io.BytesIO(base64.b64decode(self.inline)) if self.inline else None
            if self.path:
                file = held.enter_context(open(self.path, "rb"))
            yield held.enter_context(snapshot.staged(folder, digest, file, keep=keep, fresh=fresh))


@dataclass(frozen=True)
class PackSnapshot(Operation[Archive]):
    target: Target

    def perform(self) -> Archive:
        path = snapshot.pack(self.target.folder)
        if not path:
            summary = f"{self.target.folder.source} is gone, so a spare cannot get the job's source"
            raise Refusal(summary, "Launch the job again.")
        return Archive(path=path)


@dataclass(frozen=True)
class Discard(Operation[bool]):
    packed: Archive

    def perform(self) -> bool:
        os.unlink(self.packed.path)
        os.rmdir(os.path.dirname(self.packed.path))
        return True
