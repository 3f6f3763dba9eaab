"""Files that are rewritten all the time, and that the job can do without."""

from __future__ import annotations

import contextlib
import json
import os

from ..._job.codec import encode
from ..._job.folder import open_private
from ..logs.logfile import LogFile


def keep(path: str, value: object) -> bool:
    """Whether it was written. It never takes the room that a full disk has left for the verdict."""
    draft = f"{path}.new"
    try:
        if not LogFile.keep_free:
            with open(draft, "w", encoding="ascii", opener=open_private) as file:
                json.dump(encode(value), file, separators=(",", ":"))
            os.replace(draft, path)
            return True
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)
    return False
