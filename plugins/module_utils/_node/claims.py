"""Each keeper holds its launch's first record in memory, so that a job is found whatever happens to its files."""

from __future__ import annotations

import contextlib
import glob
import os

from .._job.codec import FormatError
from .._job.folder import JobFolder
from .._job.record import Record
from .storage import memory_file

_NAME, _TITLE = "muster-claim", b"muster.train "


def hold(folder: JobFolder) -> None:
    """For as long as this process lives."""
    with contextlib.suppress(FormatError, OSError):
        os.write(memory_file(_NAME), os.fsencode(f"{folder.root}\0{folder.load_claim().dumps()}"))


def held() -> dict[str, Record]:
    """The claims of this user's keepers, by their job's folder."""
    found = {}
    for process in (f"/proc/{name}" for name in os.listdir("/proc") if name.isdigit()):
        with contextlib.suppress(OSError):
            is_ours = os.stat(process).st_uid == os.geteuid() and _has_our_title(process)
            for path in glob.glob(f"{process}/fd/*") if is_ours else ():
                with contextlib.suppress(OSError, FormatError):
                    if os.readlink(path).startswith(f"/memfd:{_NAME} "):
                        with open(path, "rb") as file:
                            root, _end, text = file.read().partition(b"\0")
                        found[os.fsdecode(root)] = Record.loads(text)
    return found


def _has_our_title(process: str) -> bool:
    with open(f"{process}/cmdline", "rb", 0) as title:
        return title.read(len(_TITLE)) == _TITLE
