"""Each keeper holds its launch's first record in memory, so that a job is found whatever happens to its files."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os

from .._job.codec import FormatError
from .._job.folder import JobFolder
from .._job.record import Record

_NAME = "muster-claim"
_CLOSE_ON_EXEC = 1


def hold(folder: JobFolder) -> None:
    """For as long as this process lives. Many builds of Python lack os.memfd_create, as do C libraries before 2018."""
    with contextlib.suppress(AttributeError, FormatError, OSError):
        file = ctypes.CDLL(None).memfd_create(_NAME.encode(), _CLOSE_ON_EXEC)
        os.write(file, os.fsencode(f"{folder.root}\0{folder.load_claim().dumps()}"))


def held() -> dict[str, Record]:
    """The claims of this user's keepers, by their job's folder."""
    found = {}
    for process in glob.glob("/proc/[0-9]*"):
        with contextlib.suppress(OSError), open(f"{process}/cmdline", "rb") as title:
            is_ours = os.stat(process).st_uid == os.geteuid() and title.read().startswith(b"muster.train ")
            for path in glob.glob(f"{process}/fd/*") if is_ours else ():
                with contextlib.suppress(OSError, FormatError):
                    if os.readlink(path).startswith(f"/memfd:{_NAME} "):
                        with open(path, "rb") as file:
                            root, _end, text = file.read().partition(b"\0")
                        found[os.fsdecode(root)] = Record.loads(text)
    return found
