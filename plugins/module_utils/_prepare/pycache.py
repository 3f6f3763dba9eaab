"""The folder in which a user's jobs share compiled Python bytecode."""

from __future__ import annotations

import os
import re
import shutil
import stat
from pathlib import Path
from typing import Any, Mapping

from .._job.plan import PYCACHE_DIR
from .base import Machine, Outcome, StepError, absolute

# Python writes NAME.pyc.NUMBER and renames it, so a killed rank can leave one behind.
_BYTECODE = re.compile(r"\.pyc(\.\d+)?$")


def apply(machine: Machine, params: Mapping[str, Any]) -> Outcome:
    folder = absolute(params["path"] or PYCACHE_DIR.format(uid=machine.uid), "pycache_dir")
    facts = {"path": str(folder)}
    exists = os.path.lexists(folder)
    if params["state"] == "absent":
        if exists:
            _own_mode(machine, folder)
            _require_only_bytecode(folder)
            if not machine.check:
                shutil.rmtree(folder)
        return Outcome(exists, f"{folder} is removed." if exists else "Nothing to undo.", facts)

    if not exists:
        if machine.check:
            return Outcome(True, str(folder), facts)
        folder.mkdir(0o700, parents=True, exist_ok=True)
    # Also after mkdir: in a folder open to all, someone else may have got there first.
    mode = _own_mode(machine, folder)
    if mode & 0o022:
        raise StepError(f"Others can write to {folder}, and jobs would run their code. Remove it, or set pycache_dir.")
    if mode != 0o700:
        _require_only_bytecode(folder)
        if not machine.check:
            folder.chmod(0o700)
    return Outcome(not exists or mode != 0o700, str(folder), facts)


def _own_mode(machine: Machine, folder: Path) -> int:
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode):
        raise StepError(f"{folder} is a link or a file, not a folder. Remove it, or set pycache_dir.")
    if status.st_uid != machine.uid:
        raise StepError(f"{folder} belongs to uid {status.st_uid}, not to you. Set pycache_dir to another folder.")
    return status.st_mode & 0o777


def _require_only_bytecode(folder: Path) -> None:
    for parent, _folders, names in os.walk(folder):
        for name in names:
            if not _BYTECODE.search(name):
                raise StepError(f"{Path(parent, name)} is not bytecode. Set pycache_dir to a folder of its own.")
