"""The job's copy of `job_source`.

A new source is first unpacked beside the snapshot, where the checks can look at it while the old job still runs. Only
a launch that has claimed the node moves it in, file by file, so that what the job wrote there stays. The archive
of the last source tells which shipped files the job has rewritten.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import tarfile
import tempfile
import time
import zlib
from typing import IO, Iterator, NamedTuple

from .._job.folder import JobFolder, make_private, write_durably
from .._job.model import Refusal

_ABANDONED_AFTER = 3600


class _Shipped(NamedTuple):
    content: str
    """A file's hash, or a link's target."""
    mode: int


_UNKNOWN = _Shipped("", 0)


class SourceNeededError(Exception):
    """The node does not have this source yet."""


def _manifest(folder: JobFolder) -> tuple[str, list[str]]:
    try:
        with open(folder.source_manifest, "rb") as file:
            manifest = json.load(file)
        return manifest["digest"], manifest["files"]
    except (OSError, ValueError, KeyError):
        return "", []


def _is_in_place(folder: JobFolder, digest: str) -> bool:
    current, files = _manifest(folder)
    return current == digest and all(os.path.lexists(f"{folder.source}/{name}") for name in files)


@contextlib.contextmanager
def staged(folder: JobFolder, digest: str, archive: IO[bytes] | None, *, keep: bool) -> Iterator[str]:
    """Yield a folder that holds this source. With `keep` it stays for `install`; without, nothing is left."""
    stage = f"{folder.incoming}/{digest}"
    if not digest:
        yield ""
    elif _is_in_place(folder, digest):
        yield folder.source
    elif os.path.isdir(stage):
        yield f"{stage}/source"
    elif archive is None:
        raise SourceNeededError
    elif keep:
        _stage(folder, stage, archive)
        yield f"{stage}/source"
    else:
        with tempfile.TemporaryDirectory(prefix="muster-") as scratch:
            _unpack(archive, scratch)
            yield scratch


def _stage(folder: JobFolder, stage: str, archive: IO[bytes]) -> None:
    make_private(folder.incoming)
    for entry in os.scandir(folder.incoming):
        with contextlib.suppress(OSError):
            if time.time() - entry.stat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(entry.path)
    draft = tempfile.mkdtemp(dir=folder.incoming)
    try:
        with open(f"{draft}/archive", "wb") as copy:
            shutil.copyfileobj(archive, copy)
        archive.seek(0)
        files = _unpack(archive, f"{draft}/source")
        with open(f"{draft}/manifest", "w", encoding="ascii") as manifest:
            json.dump({"digest": os.path.basename(stage), "files": files}, manifest)
        try:
            os.rename(draft, stage)
        except OSError:
            if not os.path.isdir(stage):  # else another controller has just brought the same source
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _unpack(archive: IO[bytes], target: str) -> list[str]:
    """Files first and links last, so that nothing is written through a link."""
    os.makedirs(target, exist_ok=True)
    names, links = [], []
    with tarfile.open(fileobj=archive, mode="r|gz") as tar:
        for entry in tar:
            if entry.name.startswith("/") or ".." in entry.name.split("/"):
                raise Refusal(f"the source archive names a path outside itself: {entry.name!r}", "Launch again.")
            path = f"{target}/{entry.name}"
            os.makedirs(os.path.dirname(path), exist_ok=True)
            names.append(entry.name)
            content = tar.extractfile(entry) if entry.isfile() else None
            if content is None:
                links.append((entry.linkname, path))
                continue
            with open(path, "wb") as file:
                shutil.copyfileobj(content, file)
            os.chmod(path, entry.mode & 0o755)
    for destination, path in links:
        os.symlink(destination, path)
    return names


def install(folder: JobFolder, digest: str) -> str:
    """Make the staged source the snapshot. The caller holds the folder's lock, and no job runs."""
    if not digest:
        return ""
    if _is_in_place(folder, digest):
        return folder.source
    stage = f"{folder.incoming}/{digest}"
    try:
        with open(f"{stage}/manifest", "rb") as file:
            files = json.load(file)["files"]
    except FileNotFoundError:
        raise Refusal("the source that was shipped for this launch is gone", "Launch again.") from None
    # Set aside first: if we are cut short, the next launch must not take a half-moved stage for a whole one.
    moving = tempfile.mkdtemp(dir=folder.incoming)
    os.rename(stage, moving)
    current, earlier = _manifest(folder)
    before = _shipped(folder.source_archive)
    write_durably(folder.source_manifest, json.dumps({"digest": "", "files": sorted({*earlier, *files})}).encode())
    for name in set(earlier) - set(files):
        _remove(folder.source, name, before.get(name, _UNKNOWN))
    if os.path.isdir(folder.source):
        after = _shipped(f"{moving}/archive")
        for name in files:
            old, new, path = before.get(name, _UNKNOWN), after[name], f"{folder.source}/{name}"
            # After an install that was cut short, the file in place may be from neither source.
            if not (current and new == old and os.path.lexists(path)):
                if _content(path) not in ("", old.content, new.content):
                    _set_aside(path)
                _move_in(f"{moving}/source/{name}", folder.source, name)
    else:
        os.rename(f"{moving}/source", folder.source)
    os.replace(f"{moving}/archive", folder.source_archive)
    os.replace(f"{moving}/manifest", folder.source_manifest)
    shutil.rmtree(moving, ignore_errors=True)
    return folder.source


def uninstall(folder: JobFolder) -> bool:
    """Remove what was shipped, and tell whether the job left files of its own there."""
    for name, shipped in _shipped(folder.source_archive).items():
        _remove(folder.source, name, shipped)
    for parent, _folders, _files in os.walk(folder.source, topdown=False):
        if os.path.basename(parent) == "__pycache__":
            shutil.rmtree(parent, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.rmdir(parent)
    return os.path.exists(folder.source)


def _shipped(archive: str) -> dict[str, _Shipped]:
    """Nothing where the archive is gone or damaged, so that every file then counts as the job's own."""
    with contextlib.suppress(OSError, EOFError, zlib.error, tarfile.TarError), tarfile.open(archive, "r|gz") as tar:
        files = ((entry, tar.extractfile(entry) if entry.isfile() else None) for entry in tar)
        return {each.name: _Shipped(_hash(file) if file else f"-> {each.linkname}", each.mode) for each, file in files}
    return {}


def _content(path: str) -> str:
    """Empty where there is no file or link."""
    if os.path.islink(path):
        return f"-> {os.readlink(path)}"
    if not os.path.isfile(path):
        return ""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return _hash(file)
    return "unreadable"


def _hash(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


def _set_aside(path: str) -> None:
    names = (f"{path}.kept-{number}" for number in itertools.count(1))
    os.rename(path, next(name for name in names if not os.path.lexists(name)))


def _remove(source: str, name: str, shipped: _Shipped) -> None:
    if _content(f"{source}/{name}") != shipped.content:
        return
    with contextlib.suppress(OSError):
        os.unlink(f"{source}/{name}")
        while "/" in name:
            name = os.path.dirname(name)
            os.rmdir(f"{source}/{name}")


def _move_in(staged_file: str, source: str, name: str) -> None:
    target = f"{source}/{name}"
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.replace(staged_file, target)
    except (IsADirectoryError, NotADirectoryError, FileExistsError):
        raise Refusal(
            f"job_source has {name}, but the job wrote something else in its way under {source}",
            "Move that aside on the node, or rename the file.",
        ) from None
