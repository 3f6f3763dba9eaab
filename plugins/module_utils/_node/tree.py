"""Putting shipped files into a folder, and taking them out, without harm to what a job has written there."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import itertools
import os
import shutil
import stat
import tarfile
from typing import IO, Callable, Container

from .._job.folder import open_private
from .._job.source import FOLDER_MODE, Listing, content_of, link_to, mode_of, target_of

_FICLONE = 0x40049409


def content(path: str) -> str:
    """As in a fingerprint. Empty where there is no file or link."""
    if os.path.islink(path):
        return link_to(os.readlink(path))
    if not os.path.isfile(path):
        return ""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return hash_of(file)
    return "unreadable"


def hash_of(file: IO[bytes], copy: IO[bytes] | None = None) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
        if copy:
            copy.write(chunk)
    return digest.hexdigest()


def clone(source: IO[bytes], copy: IO[bytes]) -> bool:
    """Whether the filesystem has made a reflink, as Btrfs and XFS do: the two share blocks until one is written."""
    with contextlib.suppress(OSError):
        fcntl.ioctl(copy, _FICLONE, source.fileno())
        return True
    return False


def copy_file(original: str, path: str) -> None:
    with open(original, "rb") as source, open(path, "wb", opener=open_private) as copy:
        is_cloned = clone(source, copy)
    if not is_cloned:
        shutil.copyfile(original, path)
    shutil.copymode(original, path)


def copy_all(original: str, root: str, shipped: Listing) -> None:
    """The shipped files that are still there, as they are now."""
    for name, each in shipped.items():
        make_folders(root, name)
        if name.endswith("/"):
            os.chmod(f"{root}/{name}", mode_of(each))
        elif target_of(each):
            os.symlink(target_of(each), f"{root}/{name}")
        elif os.path.isfile(f"{original}/{name}"):
            copy_file(f"{original}/{name}", f"{root}/{name}")


def write_archive(into: str, files: Listing, path_of: Callable[[str], str], held: Container[str] = ()) -> None:
    """A file that the node holds is only named, by a hard link to its fingerprint."""
    with tarfile.open(into, "w:gz", compresslevel=1) as tar:
        for name, each in files.items():
            entry = tarfile.TarInfo(name)
            if target_of(each):
                entry.type, entry.linkname = tarfile.SYMTYPE, target_of(each)
                tar.addfile(entry)
            elif name.endswith("/"):
                entry.type, entry.mode = tarfile.DIRTYPE, mode_of(each)
                tar.addfile(entry)
            elif name in held:
                entry.type, entry.linkname = tarfile.LNKTYPE, each
                tar.addfile(entry)
            else:
                with open(path_of(name), "rb") as file:
                    entry.size, entry.mode = os.fstat(file.fileno()).st_size, mode_of(each)
                    tar.addfile(entry, file)


def make_folders(root: str, name: str) -> None:
    """Those above this name. A file or link that is in their place is set aside."""
    os.makedirs(root, FOLDER_MODE, exist_ok=True)
    for path in _folders_above(root, name):
        if not _is_folder(path):
            if os.path.lexists(path):
                set_aside(path)
            os.mkdir(path, FOLDER_MODE)


def is_reached(root: str, name: str) -> bool:
    """Whether it is there, and not behind a link."""
    return os.path.lexists(f"{root}/{name}") and all(map(_is_folder, _folders_above(root, name)))


def has_file(root: str, name: str) -> bool:
    """Whether it is a file of this folder's own, which no link leads to."""
    return is_reached(root, name) and stat.S_ISREG(os.lstat(f"{root}/{name}").st_mode)


def is_installation(path: str) -> bool:
    """Whether a tool has made this folder, and can make it again: a venv, a conda prefix, package data or a cache."""
    signs = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
    return path.endswith(".egg-info") or any(os.path.exists(f"{path}/{sign}") for sign in signs)


def move_in(staged: str, root: str, name: str, ours: tuple[str, ...]) -> None:
    """What is in its place is set aside, unless it has one of the contents in `ours`, or is only bytecode."""
    path = f"{root}/{name}"
    make_folders(root, name)
    if _is_folder(path):
        prune(path)
    if os.path.lexists(path) and content(path) not in filter(None, ours):
        set_aside(path)
    os.replace(staged, path)


def remove(root: str, name: str, shipped: str) -> None:
    """Unless the job has rewritten it."""
    if name.endswith("/") or not is_reached(root, name) or content(f"{root}/{name}") != content_of(shipped):
        return
    with contextlib.suppress(OSError):
        os.unlink(f"{root}/{name}")
        for folder in reversed(_folders_above(root, name)):
            if os.listdir(folder) == ["__pycache__"]:  # or the empty package could still be imported
                shutil.rmtree(f"{folder}/__pycache__")
            os.rmdir(folder)


def prune(root: str) -> None:
    """Remove bytecode, and the folders that hold nothing else."""
    for parent, _folders, _files in os.walk(root, topdown=False):
        if os.path.basename(parent) == "__pycache__":
            shutil.rmtree(parent, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.rmdir(parent)


def _folders_above(root: str, name: str) -> list[str]:
    return list(itertools.accumulate([root, *name.split("/")[:-1]], os.path.join))[1:]


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def set_aside(path: str) -> None:
    names = (f"{path}.kept-{number}" for number in itertools.count(1))
    os.rename(path, next(name for name in names if not os.path.lexists(name)))
