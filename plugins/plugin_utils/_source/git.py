"""What git knows about a folder. Nothing, where git is missing or the folder is in no repository."""

from __future__ import annotations

import contextlib
import os
import subprocess

from ...module_utils._job.model import Revision


def tracked(folder: str) -> list[str]:
    """Relative to the folder. A submodule is one name."""
    return _ask(folder, "ls-files", "-z").split("\0")[:-1]


def revision(folder: str, *, has_untracked: bool) -> Revision | None:
    lines = _ask(folder, "status", "--porcelain=v2", "--branch", "--untracked-files=no", ".").splitlines()
    commit = next((line.split()[-1] for line in lines if line.startswith("# branch.oid ")), "")
    is_edited = any(not line.startswith("#") for line in lines)
    return Revision(commit, has_untracked or is_edited) if commit.isalnum() else None


def _ask(folder: str, *words: str) -> str:
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        argv = ["git", "--no-optional-locks", "-C", folder, *words]
        return os.fsdecode(subprocess.check_output(argv, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
    return ""
