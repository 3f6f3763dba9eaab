"""A log that is only ever appended to."""

from __future__ import annotations

import contextlib
import os
import time

from ..._job.folder import make_private, open_private
from ..._node import times

_BACKLOG = 2 << 20
_CUT = b"\n[muster] the rest of this log could not be written\n"


class LogFile:
    """Keeps in memory what a full disk refuses, and writes it once there is room."""

    keep_free = 0
    """Bytes that all logs leave alone. Set when the records need the reserved space, which the logs would take."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._fd: int | None = None
        self._backlog = bytearray()
        self._dropped = 0
        self._present = b""
        self._noted = -1

    @property
    def position(self) -> int:
        """Where the next write will land, unless another writer comes first."""
        # Not fstat, which on NFS waits until the server has all that was written.
        return (0 if self._fd is None else os.lseek(self._fd, 0, os.SEEK_CUR)) + len(self._backlog)

    def repeat_from(self, position: int) -> None:
        """The next writes do again what a dead writer began at this position. What it got done is not doubled."""
        with contextlib.suppress(OSError), open(self._path, "rb") as file:
            file.seek(position)
            self._present = file.read()

    def write(self, data: bytes = b"") -> None:
        if self._present:
            data = self._absent_part(data)
        if len(self._backlog) > _BACKLOG:
            self._dropped += len(data)
        else:
            self._backlog += data
        with contextlib.suppress(OSError):
            if self._fd is None:
                make_private(os.path.dirname(self._path))
                self._fd = open_private(self._path, os.O_WRONLY | os.O_APPEND)
            if self._dropped and len(self._backlog) <= _BACKLOG:
                self._backlog += b"\n[muster] %d bytes could not be written to this log\n" % self._dropped
                self._dropped = 0
            while self._backlog and self._has_room(self._fd):
                written = os.write(self._fd, self._backlog)
                del self._backlog[:written]
                self._note_time(self._fd, written)

    def close(self) -> bool:
        """Whether all is written. If not, it may be closed again."""
        self.write()
        self.write()  # for the note about dropped bytes
        fd, self._fd = self._fd, None
        if fd is not None:
            with contextlib.suppress(OSError):
                os.close(fd)
        return not self._backlog

    def mark_as_cut(self) -> None:
        """Overwrites the log's last bytes, which takes no new space."""
        with contextlib.suppress(OSError), open(self._path, "r+b", buffering=0) as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - len(_CUT)))
            file.write(_CUT)

    def _note_time(self, fd: int, written: int) -> None:
        second = int(time.time())
        if second != self._noted:
            self._noted = second
            with contextlib.suppress(OSError), open(times.path_of(self._path), "ab", 0, opener=open_private) as file:
                file.write(times.MARK.pack(os.lseek(fd, 0, os.SEEK_CUR) - written, second))

    def _has_room(self, fd: int) -> bool:
        disk = os.fstatvfs(fd) if self.keep_free else None
        # Some network filesystems report no sizes at all.
        return not (disk and disk.f_blocks) or disk.f_bavail * disk.f_frsize > self.keep_free

    def _absent_part(self, data: bytes) -> bytes:
        overlap = min(len(data), len(self._present))
        if data[:overlap] != self._present[:overlap]:
            self._present = b""
            return data
        self._present = self._present[overlap:]
        return data[overlap:]
