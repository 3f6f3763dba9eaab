"""Output on its way from a pipe to the logs, kept in memory that outlives the keeper."""

from __future__ import annotations

import marshal
import mmap
import os
from typing import NamedTuple

from .stream import Carry

BATCH = 1 << 20
_NOTE = 8 << 20


class Note(NamedTuple):
    """How things stood before a read. A pipe goes by its inode, which is the same in every process."""

    pipe: int
    own_position: int
    node_position: int
    carries: dict[int, Carry]


class SharedBuffer:
    """Has two sides, each with a note and the batch that was read after it.

    One byte says which side counts, and the kernel reads straight into it. So at whatever moment the writer dies,
    every byte is in a pipe, on that side or in the logs. Pages that are never touched cost nothing.
    """

    def __init__(self) -> None:
        memory = memoryview(mmap.mmap(-1, 1 + 2 * (BATCH + _NOTE)))
        self._up = memory[:1]
        sides = memory[1 : 1 + BATCH + _NOTE], memory[1 + BATCH + _NOTE :]
        self._batches, self._notes = [side[:BATCH] for side in sides], [side[BATCH:] for side in sides]
        self._lengths = [0, 0]
        self._turn(Note(0, 0, 0, {}))

    def read(self, fd: int, note: Note) -> bytes:
        side = self._turn(note)
        length = self._lengths[side] = os.readv(fd, [self._batches[side]])
        return bytes(self._batches[side][:length])

    def recall(self) -> tuple[Note, bytes]:
        """The writer may have died before it learnt the batch's length, so the batch ends where the zeros begin."""
        side = self._up[0]
        note = Note(*marshal.loads(self._notes[side]))
        return note, bytes(self._batches[side]).rstrip(b"\0")

    def _turn(self, note: Note) -> int:
        side = 1 - self._up[0]
        length, self._lengths[side] = self._lengths[side], 0
        self._batches[side][:length] = bytes(length)
        data = marshal.dumps(tuple(note))
        if len(data) > _NOTE:
            data = marshal.dumps(tuple(note._replace(carries={})))
        self._notes[side][: len(data)] = data
        self._up[0] = side
        return side
