"""Writes a keeper's records in order, in a thread of its own, and goes on trying when the disk is full."""

from __future__ import annotations

import contextlib
import threading
import time

from .._job.folder import JobFolder
from .._job.record import Record
from .logs.logfile import LogFile
from .loop import Loop

_KEPT_FOR_RECORDS = 256 << 10
"""More than the whole reserve."""


class RecordWriter:
    def __init__(self, loop: Loop, folder: JobFolder) -> None:
        self._loop, self._folder = loop, folder
        self._changed = threading.Condition()
        self._unwritten: dict[int, Record] = {}
        loop.aside(self._write_forever)

    def put(self, *records: Record) -> None:
        with self._changed:
            self._unwritten.update({record.attempt: record for record in records})
            self._changed.notify()

    @property
    def written(self) -> bool:
        return not self._unwritten

    def _write_forever(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unwritten)
                # Oldest first: a reader takes an earlier attempt that has no outcome for a lost one.
                record = self._unwritten[min(self._unwritten)]
            if not self._save(record):
                time.sleep(0.5)
                continue
            with self._changed:
                if self._unwritten[record.attempt] is record:
                    del self._unwritten[record.attempt]
            self._loop.wake()

    def _save(self, record: Record) -> bool:
        with contextlib.suppress(OSError):
            self._folder.save(record)
            return True
        LogFile.keep_free = _KEPT_FOR_RECORDS
        with contextlib.suppress(OSError):
            self._folder.draw_on_reserve()
            self._folder.save(record)
            return True
        return False
