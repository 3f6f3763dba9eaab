"""One line of ours in a user's `authorized_keys`. Every other byte of the file stays as it is."""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
from typing import BinaryIO, Iterator

from .._job.folder import make_private, open_private, write_durably


def add(path: str, line: str, mark: str) -> bool:
    """The line takes the place of an earlier one with this mark. Returns whether the file changed."""
    make_private(os.path.dirname(path))
    with _locked(os.path.realpath(path)) as file:
        before = file.read()
        ours = f"{line} {mark}\n".encode()
        if ours in before.splitlines(keepends=True):
            return False
        # In front, since the user's last line may lack its newline.
        _replace(file, ours + b"".join(each for each in before.splitlines(keepends=True) if not _has(each, mark)))
    return True


def remove(path: str, mark: str) -> None:
    if not os.path.exists(path):
        return
    with _locked(os.path.realpath(path)) as file:
        lines = file.read().splitlines(keepends=True)
        if not any(_has(line, mark) for line in lines):
            return
        try:
            _replace(file, b"".join(line for line in lines if not _has(line, mark)))
        except OSError:
            # A full disk has no room for a copy, but lets the line be blanked where it stands.
            file.seek(0)
            file.write(b"".join(b" " * (len(line) - 1) + b"\n" if _has(line, mark) else line for line in lines))


def _has(line: bytes, mark: str) -> bool:
    return line.split()[-1:] == [mark.encode()]


def _replace(file: BinaryIO, content: bytes) -> None:
    mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
    write_durably(file.name, content)
    os.chmod(file.name, mode)


@contextlib.contextmanager
def _locked(path: str) -> Iterator[BinaryIO]:
    """Jobs, and nodes that share a home, take turns. One that waited may find that the file was replaced meanwhile."""
    while True:
        with open(path, "r+b", opener=open_private) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if _is_at(file, path):
                yield file
                return


def _is_at(file: BinaryIO, path: str) -> bool:
    try:
        with open(path, "rb") as current:  # NFS may answer a bare stat from its cache, but never an open
            return os.path.sameopenfile(file.fileno(), current.fileno())
    except OSError:
        return False
