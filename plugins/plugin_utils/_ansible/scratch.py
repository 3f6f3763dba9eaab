"""What the forks of one `ansible-playbook` run share: files in Ansible's private folder, which goes with the run."""

from __future__ import annotations

import fcntl
import hmac
import os
from collections.abc import Callable
from pathlib import Path

from ansible import constants


def path_of(name: str) -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP, f"muster-{name}")  # type: ignore[attr-defined]


def once(name: str, make: Callable[[Path], object]) -> Path:
    """The file of that name. The first fork to ask makes it, while the others wait."""
    path = path_of(name)
    with path_of(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            draft = path_of(f"{name}.new")
            make(draft)
            draft.rename(path)
    return path


def link_key(launch: str) -> str:
    """Each fork works the same key out, so it never passes through a task's arguments or result."""
    secret = once("secret", lambda path: path.write_bytes(os.urandom(32))).read_bytes()
    return hmac.digest(secret, launch.encode(), "sha256").hex()
