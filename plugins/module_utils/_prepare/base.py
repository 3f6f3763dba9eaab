"""What every preparation step shares: the machine that it acts on, and the ways in which it can end."""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator, Mapping

from .._job.model import Refusal
from .._job.placeholders import expand_path


class StepError(Exception):
    """The step cannot be done. The text gives the cause and the remedy."""


class NeedsRootError(StepError):
    def __init__(self, action: str, facts: Mapping[str, Any] | None = None) -> None:
        self.facts = facts or {}
        super().__init__(
            f"{action} needs root. Log in as a user with sudo; if it asks for a password, "
            "add -K -e prepare_become=true."
        )


@dataclass(frozen=True)
class Outcome:
    changed: bool
    message: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    skipped: bool = False


def skip(reason: str, facts: Mapping[str, Any] | None = None) -> Outcome:
    return Outcome(False, reason, facts or {}, skipped=True)


@dataclass(frozen=True)
class Machine:
    """A node, as seen by one user. In check mode nothing may be written to it."""

    check: bool = False
    uid: int = field(default_factory=os.geteuid)
    top: Path = Path("/")

    def record(self, name: str) -> Path:
        """Where root notes what it changed, so that any later run can undo it."""
        return self.top / "var/lib/muster" / f"{name}.json"

    def require_root(self, action: str, facts: Mapping[str, Any] | None = None) -> None:
        if self.uid != 0:
            raise NeedsRootError(action, facts)


def run(*argv: str | Path) -> subprocess.CompletedProcess[str]:
    """Run a program, looking also in the sbin folders that a user's PATH lacks. A missing one exits with 127."""
    program = shutil.which(str(argv[0]), path=os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin")
    if program is None:
        return subprocess.CompletedProcess(argv, 127, "", f"{argv[0]} not found")
    return subprocess.run(
        [program, *argv[1:]],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env={**os.environ, "LC_ALL": "C.UTF-8"},
        check=False,
    )


def complaint(process: subprocess.CompletedProcess[str]) -> str:
    """The end of what a failed program said."""
    lines = (process.stderr.strip() or process.stdout.strip() or f"exit code {process.returncode}").splitlines()
    return "\n".join(lines[-12:]).rstrip(".")


def absolute(path: str, variable: str) -> Path:
    """A user's path, read as a launch reads it, so that the two mean the same place."""
    home = os.path.expanduser("~")
    try:
        return Path(os.path.normpath(expand_path(path, os.environ, variable, home, home)))
    except Refusal as refusal:
        remedy = "Use a variable of the SSH session, as job_setup does not run here."
        raise StepError(f"{refusal.cause.summary}. {remedy}") from None


def read(path: Path) -> str | None:
    try:
        return path.read_bytes().decode("utf-8", "replace")
    except (FileNotFoundError, NotADirectoryError):
        return None


def write(path: Path, text: str | None, mode: int = 0o644) -> None:
    """Replace a file in one step, or remove it if there is no text."""
    if text is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def load(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read(path) or "{}"))
    except (TypeError, ValueError) as error:
        raise StepError(f"{path} is damaged ({error}). Remove it to start afresh.") from error


def save(path: Path, record: Mapping[str, Any]) -> None:
    write(path, json.dumps(record, indent=1, sort_keys=True) + "\n" if record else None)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Take turns with other runs, on this node or on those that share the folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        with suppress(OSError):  # Some network filesystems are mounted without locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
