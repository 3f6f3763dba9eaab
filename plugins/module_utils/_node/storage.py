"""Where a job can write."""

from __future__ import annotations

import contextlib
import ctypes
import os
import stat
import tempfile
from typing import Mapping

from .._job.folder import make_private
from .._job.model import Refusal
from .._job.plan import NodePlan

_CLOSE_ON_EXEC = 1
_LEAST_ROOM = 256 << 10


def require_room(path: str, variable: str) -> None:
    existing = path
    while not os.path.exists(existing):
        existing = os.path.dirname(existing)
    if not os.path.isdir(existing) or not os.access(existing, os.W_OK | os.X_OK):
        raise Refusal(
            f"cannot write to {existing}, for {path}", f"Set {variable} to a folder that this user can write."
        )
    disk = os.statvfs(existing)
    # Some network filesystems report no sizes at all.
    if (disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_ROOM) or (disk.f_files and not disk.f_favail):
        raise Refusal(f"the disk that holds {path} is full", f"Free some space there, or change {variable}.")


def can_spare(folder: str, size: int) -> bool:
    """Whether so many bytes that the job can do without would leave it a tenth of the disk, or 1 GiB."""
    disk = os.statvfs(folder)
    return not disk.f_blocks or disk.f_bavail * disk.f_frsize - size >= min(disk.f_blocks * disk.f_frsize / 10, 1 << 30)


def make_own_folder(path: str, variable: str) -> None:
    """For a folder whose content gets run, in a place where anyone could have made it first."""
    make_private(path)
    status = os.lstat(path)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise Refusal(f"{path} is not a folder that this user alone can write", f"Remove it, or change {variable}.")


def memory_file(name: str) -> int:
    """A file that needs no disk. Many builds of Python lack os.memfd_create, and C libraries before 2018 the call."""
    create = getattr(ctypes.CDLL(None), "memfd_create", None)
    file = create(name.encode(), _CLOSE_ON_EXEC) if create else -1
    if file >= 0:
        return int(file)
    with tempfile.TemporaryFile() as substitute:
        return os.dup(substitute.fileno())


def is_noexec(path: str) -> bool:
    return bool(os.statvfs(path).f_flag & os.ST_NOEXEC)


def shown(path: str) -> str:
    """A path as text, with each byte that is not UTF-8 written out."""
    return os.fsencode(path).decode(errors="backslashreplace")


def has_files(folder: str) -> bool:
    """But for our own marker."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return any(not entry.name.startswith(".muster-") for entry in entries)
    return False


def require_linked(links: Mapping[str, str], plan: NodePlan) -> None:
    """The targets of those links in the source that are shipped as links. A container has folders of its own."""
    for name, target in links.items():
        if not (plan.image or os.path.exists(target) or os.path.normpath(target) == os.path.normpath(plan.output_dir)):
            raise Refusal(
                f"{name} in job_source is a link to {target}, which this node does not have",
                "Create that folder there, make the link relative to ship its files, or name it in job_source_exclude.",
            )


def signature(path: str) -> tuple[int, ...] | None:
    """It changes when the file does. Compared only with an earlier one, so no clocks need to agree."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
