"""When a log's lines were written. Beside each log is a file with an offset and a time for each second with output."""

from __future__ import annotations

import bisect
import os
import struct
import time
from typing import IO, Sequence

MARK = struct.Struct("<QQ")


def path_of(log: str) -> str:
    return f"{log}.times"


class _Marks:
    def __init__(self, file: IO[bytes]) -> None:
        self._fd = file.fileno()

    def __len__(self) -> int:
        return os.fstat(self._fd).st_size // MARK.size

    def __getitem__(self, index: int) -> tuple[int, ...]:
        return MARK.unpack(os.pread(self._fd, MARK.size, index * MARK.size))


def at(log: str, offsets: Sequence[int]) -> list[str]:
    """For each offset, in UTC. A log of release 0.1.0 has no times."""
    try:
        with open(path_of(log), "rb") as file:
            marks = _Marks(file)
            places = [bisect.bisect_left(marks, (offset + 1,)) for offset in offsets]
            return [_written(marks[place - 1][1]) if place else "(no time)" for place in places]
    except FileNotFoundError:
        return ["(no time)"] * len(offsets)


def _written(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
