"""Where the copies of a job's checkpoints lie on a node, for those who move, measure or remove the job's files."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import time

from .._job.folder import JobFolder

NAME = re.compile(r"\.(.+)\.muster")
IN_USE = "in-use-"
"""With a job's name, a file that the job touches while it runs."""
_IN_USE_SECONDS = 60


def beside(root: str) -> str:
    parent, name = os.path.split(os.path.realpath(root))
    return os.path.join(parent, f".{name}.muster")


def of_job(folder: JobFolder) -> list[str]:
    """Those that the job's folder has links to."""
    targets = map(os.path.realpath, filter(os.path.islink, glob.glob(f"{glob.escape(folder.checkpoints)}/*")))
    return sorted({path for path in targets if NAME.fullmatch(os.path.basename(path)) and os.path.isdir(path)})


def other_user(vault: str, job: str) -> str:
    """The name of another job that runs with this vault's root."""
    for path in glob.glob(f"{glob.escape(vault)}/{IN_USE}*"):
        name = os.path.basename(path)[len(IN_USE) :]
        with contextlib.suppress(OSError):
            if name != job and abs(time.time() - os.stat(path).st_mtime) < _IN_USE_SECONDS:
                return name
    return ""


def remove(folder: JobFolder) -> None:
    """Nodes that share a vault may all call this at once."""
    for vault in of_job(folder):
        if not other_user(vault, folder.name):
            shutil.rmtree(vault, ignore_errors=True)


def retire(folder: JobFolder, stamp: str) -> None:
    """So that no later launch resumes from them. Each goes where its root would, and `remove` still finds it."""
    for vault in of_job(folder):
        found = NAME.fullmatch(os.path.basename(vault))
        if found and ".until-" not in found[1]:
            retired = os.path.join(os.path.dirname(vault), f".{found[1]}.until-{stamp}.muster")
            with contextlib.suppress(OSError):  # another node that shares it was first
                os.rename(vault, retired)
                os.symlink(retired, f"{folder.checkpoints}/{os.path.basename(retired)[1:]}")
    for path in glob.glob(f"{glob.escape(folder.checkpoints)}/*"):
        if not (os.path.islink(path) or ".until-" in os.path.basename(path)):
            os.rename(path, f"{path}.until-{stamp}")
