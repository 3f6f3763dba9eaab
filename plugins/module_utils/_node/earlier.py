"""The files of a job's earlier lives: what `job_fresh` has moved aside, and what `clean` has left.

Each node lists them under `earlier/NAME/HOST/` in the state folder, one entry for each time. An entry holds what the
job wrote into its snapshot, and a note that says where the output folder is. Nothing here is ever copied.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import time
from dataclasses import dataclass

from .._job.codec import decode, encode
from .._job.folder import JobFolder, make_private, prune, write_durably
from .._job.settings import Settings
from . import output_folder


def stamp_now() -> str:
    """The controller makes it, so that all nodes give a shared folder the same new name."""
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime())


@dataclass(frozen=True)
class Note:
    owner: str
    at: float
    output: str = ""
    is_own: bool = False
    """Whether the output folder was named after the job. No other is ever deleted."""
    is_in_place: bool = False
    """The output folder has its old name still, and is this entry's only while it has the mark of a clean."""


@dataclass(frozen=True)
class Entry:
    path: str

    @classmethod
    def of(cls, folder: JobFolder, settings: Settings, stamp: str) -> Entry:
        """A run's entries lie among those of its sweep."""
        whole = folder.sibling(settings.sweep) if settings.sweep else folder
        return cls(f"{whole.earlier}/{stamp}" + (f".{settings.run}" if settings.sweep else ""))

    @property
    def label(self) -> str:
        """`STAMP`, or `STAMP/RUN`."""
        return os.path.basename(self.path).replace(".", "/", 1)

    @property
    def source(self) -> str:
        return f"{self.path}/source"

    @property
    def note(self) -> Note:
        with contextlib.suppress(OSError, ValueError), open(f"{self.path}/note.json", "rb") as file:
            return decode(Note, json.load(file))
        return Note("", 0)

    @property
    def output(self) -> str:
        """Empty if it is gone."""
        note = self.note
        is_there = output_folder.is_marked if note.is_in_place else os.path.isdir
        return note.output if note.output and is_there(note.output) else ""

    def write(self, note: Note) -> None:
        make_private(self.path)
        write_durably(f"{self.path}/note.json", json.dumps(encode(note)).encode())

    def take(self, path: str, name: str) -> None:
        """Move a file or folder of the job's folder into the entry."""
        make_private(os.path.dirname(f"{self.path}/{name}"))
        os.rename(path, f"{self.path}/{name}")

    def remove(self) -> None:
        shutil.rmtree(self.path)
        prune(os.path.dirname(self.path))


def entries(folder: JobFolder) -> list[Entry]:
    """Oldest first."""
    names = os.listdir(folder.earlier) if os.path.isdir(folder.earlier) else []
    return [Entry(f"{folder.earlier}/{name}") for name in sorted(names)]
