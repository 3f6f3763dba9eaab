"""What the forks of one `ansible-playbook` run share: files in Ansible's private folder, which goes with the run."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import hmac
import os
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from ansible import constants

from .threads import TURN


def path_of(name: str) -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP, f"muster-{name}")  # type: ignore[attr-defined]


def once(name: str, make: Callable[[Path], object]) -> Path:
    """The file of that name. The first fork to ask makes it, while the others wait."""
    path = path_of(name)
    with _locked(name):
        if not path.exists():
            draft = path_of(f"{name}.new")
            make(draft)
            draft.rename(path)
    return path


def shared(task: str, host: str, forked_hosts: Collection[str], work: Callable[[], str]) -> str:
    """The text that one fork makes for all forks of a task. In a loop, each item has its own.

    The first fork works while the others wait. It leaves the text in the inbox of each host that has come or is due.
    """

    def inbox(each: str) -> Path:
        return path_of(f"{task}-{hashlib.sha256(each.encode()).hexdigest()[:16]}")

    inbox(host).mkdir(exist_ok=True)
    (inbox(host) / "waits").touch()
    with _locked(task):
        if not any(inbox(host).glob("text-*")):
            text, number = work(), time.monotonic_ns()
            waiting = (mark.parent for mark in inbox(host).parent.glob(f"*{task}-*/waits"))
            for each in {*map(inbox, forked_hosts), *waiting}:
                each.mkdir(exist_ok=True)
                (each / f"text-{number:020}").write_text(text)
        oldest = min(inbox(host).glob("text-*"))
        text = oldest.read_text()
        for path in (oldest, inbox(host) / "waits"):
            path.unlink()
    return text


@contextlib.contextmanager
def _locked(name: str) -> Iterator[None]:
    with path_of(f"{name}.lock").open("w") as lock:
        with TURN.given_up():
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def link_key(launch: str) -> str:
    """Each fork works the same key out, so it never passes through a task's arguments or result."""
    secret = once("secret", lambda path: path.write_bytes(os.urandom(32))).read_bytes()
    return hmac.digest(secret, launch.encode(), "sha256").hex()
