"""A job's output folder as a whole: whether it is the job's alone, the mark of a clean, and moving it aside."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
import shutil
import stat
from typing import Mapping

from .._job import sweep
from .._job.folder import JobFolder, open_private
from .._job.image import is_within
from .._job.model import Refusal
from .._job.record import Record
from .._job.settings import Settings
from .records import is_kept, latest
from .storage import has_files, signature

_MARK = ".muster-cleaned"
MOVED_ASIDE = re.compile(r".*\.until-[0-9]{8}-[0-9]{6}")


def follows_name(settings: Settings) -> bool:
    """Whether the job's name chose the folder. Any other folder is one that the user has asked for."""
    of_a_run = settings.sweep and f"{sweep.default_output(settings.sweep)}/{settings.run}"
    return settings.output_dir in ("", of_a_run) or "@{MUSTER_JOB}" in settings.output_dir


def mark(path: str) -> None:
    """The mark is in the folder itself, so every node that shares the folder sees it."""
    os.close(open_private(f"{path}/{_MARK}", os.O_WRONLY))


def is_marked(path: str) -> bool:
    return os.path.exists(f"{path}/{_MARK}")


def unmark(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(f"{path}/{_MARK}")


@functools.lru_cache(maxsize=1)
def _other_jobs(folder: JobFolder) -> list[tuple[str, JobFolder]]:
    """Each with the real path of its output folder. In a shared home, those of other hosts are among them."""
    found = []
    for job in (each for each in folder.siblings() if each.name != folder.name):
        other = next(iter([job] if os.path.isdir(job.root) else job.of_all_hosts()), job)
        record = _record_in(other, signature(other.root))
        if record and record.output_dir and record.settings.sweep != folder.name:
            found.append((os.path.realpath(record.output_dir), other))
    return found


@functools.lru_cache(maxsize=4096)
def _record_in(folder: JobFolder, _signature: object) -> Record | None:
    """Cleaning many jobs asks about each of them many times."""
    with contextlib.suppress(OSError, Refusal):
        return latest(folder)[0]
    return None


def other_users(path: str, folder: JobFolder, settings: Settings) -> list[Record]:
    """The other jobs that have their output in this folder. A sweep and its runs count as one job."""
    real, whole = os.path.realpath(path), folder.sibling(settings.sweep or settings.name)
    records = (latest(other)[0] for output, other in _other_jobs(whole) if is_within(output, real))
    return [record for record in records if record]


def why_fixed(path: str, folder: JobFolder, settings: Settings, needed: Mapping[str, str]) -> str:
    """Why the folder cannot be moved aside, if it cannot. `needed` names the paths that must stay."""
    real = os.path.realpath(path)
    for name, kept in {"the home folder": os.path.expanduser("~"), "job_state_dir": folder.root, **needed}.items():
        if kept and is_within(os.path.realpath(kept), real):
            return f"it holds {name}"
    for other in other_users(path, folder, settings):
        may_run = is_kept(other) or not other.verdict
        if may_run or os.path.realpath(other.output_dir) != real:
            return f"it holds the output of the job {other.settings.name}"
    if os.path.ismount(real):
        return "it is a mount point"
    parent = os.path.dirname(real)
    return "" if os.access(parent, os.W_OK | os.X_OK) else f"this user cannot write to {parent}"


def new_name(path: str, stamp: str) -> str:
    return f"{os.path.realpath(path)}.until-{stamp}"


def move_aside(path: str, stamp: str) -> str:
    """Returns the folder's new name, or nothing if it had no files. Nodes that share it may all call this at once."""
    real, aside = os.path.realpath(path), new_name(path, stamp)
    try:
        if has_files(real):
            mode = stat.S_IMODE(os.stat(real).st_mode)
            os.rename(real, aside)
            os.makedirs(real, exist_ok=True)  # a link may lead here
            os.chmod(real, mode)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTEMPTY, errno.EEXIST, errno.ESTALE) or not os.path.isdir(aside):
            raise
    unmark(real)
    unmark(aside)
    return aside if os.path.isdir(aside) else ""


def delete(path: str) -> None:
    """Nodes that share the folder may all call this at once. A link to the folder, or a mount point, stays."""

    def unless_gone(_function: object, name: str, raised: tuple[object, BaseException, object]) -> None:
        is_gone = isinstance(raised[1], OSError) and raised[1].errno in (errno.ENOENT, errno.ESTALE, errno.ENOTEMPTY)
        if not (is_gone or name == real):
            raise raised[1]

    real = os.path.realpath(path)
    shutil.rmtree(real, onerror=unless_gone)
    if os.path.islink(path):
        os.makedirs(real, exist_ok=True)
