"""The job's copy of `job_source`.

A new source is first unpacked beside the snapshot, where the checks can look at it while the old job still runs. Only
a launch that has claimed the node moves it in, file by file, so that what the job wrote there stays. The manifest
of the last source tells which shipped files the job has rewritten.
"""

from __future__ import annotations

import contextlib
import functools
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
from .._job.source import Listing, SourceNeededError, content_of, describe_changes, fingerprint, link_to

_ABANDONED_AFTER = 3600
_LINKED_FROM = 1 << 20
"""An unchanged file of this size is linked into the stage. A smaller one is copied, since `job_setup` may edit it."""


class _Manifest(NamedTuple):
    digest: str
    """Empty after an install that was cut short."""
    files: list[str]
    shipped: Listing


def _manifest(path: str) -> _Manifest:
    """Nothing where it is gone or damaged, so that every file then counts as the job's own."""
    try:
        with open(path, "rb") as file:
            manifest = json.load(file)
        return _Manifest(manifest["digest"], manifest["files"], manifest.get("shipped", {}))
    except (OSError, ValueError, KeyError):
        return _Manifest("", [], {})


def _write_manifest(path: str, manifest: _Manifest) -> None:
    write_durably(path, json.dumps(manifest._asdict()).encode())


def _installed(folder: JobFolder) -> _Manifest:
    """Release 0.1.0 kept the whole archive in place of the fingerprints."""
    manifest = _manifest(folder.source_manifest)
    if not manifest.shipped:
        damage = (OSError, EOFError, zlib.error, tarfile.TarError)
        with contextlib.suppress(*damage), tarfile.open(folder.source_archive, "r|gz") as tar:
            return manifest._replace(shipped={entry.name: _read_entry(tar, entry, os.devnull) for entry in tar})
    return manifest


def _is_in_place(folder: JobFolder, digest: str) -> bool:
    current, files, _shipped = _manifest(folder.source_manifest)
    return current == digest and all(os.path.lexists(f"{folder.source}/{name}") for name in files)


def _held(folder: JobFolder) -> Listing:
    current, _files, shipped = _installed(folder)
    return {name: each for name, each in shipped.items() if current and os.path.isfile(f"{folder.source}/{name}")}


@contextlib.contextmanager
def staged(folder: JobFolder, digest: str, archive: IO[bytes] | None, *, keep: bool) -> Iterator[str]:
    """Yield a folder that holds this source. With `keep` it stays for `install`; without, nothing is left."""
    stage = f"{folder.incoming}/{digest}"
    if not digest:
        yield ""
    elif _is_in_place(folder, digest):
        yield folder.source
    elif os.path.isdir(stage) and _manifest(f"{stage}/manifest").shipped:
        yield f"{stage}/source"
    elif archive is None:
        raise SourceNeededError(_held(folder))
    elif keep:
        _stage(folder, stage, archive)
        yield f"{stage}/source"
    else:
        with tempfile.TemporaryDirectory(prefix="muster-") as scratch:
            _unpack(folder, digest, archive, scratch)
            yield f"{scratch}/source"


def changes(folder: JobFolder, source: str) -> str:
    """From the snapshot to a folder that `staged` has given, in words."""
    before = {} if source in ("", folder.source) else _installed(folder).shipped
    return describe_changes(before, _manifest(f"{os.path.dirname(source)}/manifest").shipped) if before else ""


def _stage(folder: JobFolder, stage: str, archive: IO[bytes]) -> None:
    make_private(folder.incoming)
    for entry in os.scandir(folder.incoming):
        with contextlib.suppress(OSError):
            is_unusable = entry.path == stage and not _manifest(f"{stage}/manifest").shipped
            if is_unusable or time.time() - entry.stat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(entry.path)
    draft = tempfile.mkdtemp(dir=folder.incoming)
    try:
        _unpack(folder, os.path.basename(stage), archive, draft)
        try:
            os.rename(draft, stage)
        except OSError:
            if not os.path.isdir(stage):  # else another controller has just brought the same source
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _unpack(folder: JobFolder, digest: str, archive: IO[bytes], stage: str) -> None:
    """Symbolic links come last, so that nothing is written through one. A hard link stands for a file that is held."""
    held = functools.lru_cache(lambda: _held(folder))
    shipped, links = {}, []
    with tarfile.open(fileobj=archive, mode="r|gz") as tar:
        for entry in tar:
            if entry.name.startswith("/") or ".." in entry.name.split("/"):
                raise Refusal(f"the source archive names a path outside itself: {entry.name!r}", "Launch again.")
            path = f"{stage}/source/{entry.name}"
            os.makedirs(os.path.dirname(path), exist_ok=True)
            shipped[entry.name] = _read_entry(tar, entry, path)
            if entry.isfile():
                os.chmod(path, entry.mode & 0o755)
            elif entry.issym():
                links.append((entry.linkname, path))
            elif held().get(entry.name) == entry.linkname:
                _borrow(f"{folder.source}/{entry.name}", path)
            else:
                raise Refusal("another launch changed the snapshot while this one's was shipped", "Launch again.")
    for destination, path in links:
        os.symlink(destination, path)
    _write_manifest(f"{stage}/manifest", _Manifest(digest, list(shipped), shipped))


def _read_entry(tar: tarfile.TarFile, entry: tarfile.TarInfo, path: str) -> str:
    """The entry's fingerprint. A file's content is written to the path."""
    content = tar.extractfile(entry) if entry.isfile() else None
    if content is None:
        return entry.linkname if entry.islnk() else fingerprint(0, link_to(entry.linkname))
    with open(path, "wb") as copy:
        return fingerprint(entry.mode, _hash(content, copy))


def _borrow(held: str, path: str) -> None:
    with contextlib.suppress(OSError):  # another filesystem, or one without hard links
        if os.path.getsize(held) >= _LINKED_FROM:
            os.link(held, path)
            return
    shutil.copy(held, path)


def install(folder: JobFolder, digest: str) -> str:
    """Make the staged source the snapshot. The caller holds the folder's lock, and no job runs.

    What `job_setup` has built in the stage stays behind, since a venv names the place where it was made.
    """
    if not digest:
        return ""
    if _is_in_place(folder, digest):
        return folder.source
    stage = f"{folder.incoming}/{digest}"
    after = _manifest(f"{stage}/manifest").shipped
    if not after:
        raise Refusal("the source that was shipped for this launch is gone", "Launch again.")
    # Set aside first: if we are cut short, the next launch must not take a half-moved stage for a whole one.
    moving = tempfile.mkdtemp(dir=folder.incoming)
    os.rename(stage, moving)
    current, earlier, before = _installed(folder)
    _write_manifest(folder.source_manifest, _Manifest("", sorted({*earlier, *after}), before))
    for name in set(earlier) - set(after):
        _remove(folder.source, name, before.get(name, ""))
    for name, new in after.items():
        old, path = before.get(name, ""), f"{folder.source}/{name}"
        is_there = os.path.lexists(path)
        # After an install that was cut short, the file in place may be from neither source.
        if not (current and new == old and is_there):
            if is_there and _content(path) not in ("", content_of(old), content_of(new)):
                _set_aside(path)
            _move_in(f"{moving}/source/{name}", folder.source, name)
    os.replace(f"{moving}/manifest", folder.source_manifest)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(folder.source_archive)
    shutil.rmtree(moving, ignore_errors=True)
    return folder.source


def copy(holder: JobFolder, folder: JobFolder, digest: str, source: str = "") -> None:
    """Stage another job's snapshot, or the source that `staged` has given it, for `install` in this folder."""
    stage = f"{folder.incoming}/{digest}"
    if digest and not _is_in_place(folder, digest):
        is_snapshot = source in ("", holder.source)
        manifest = _installed(holder) if is_snapshot else _manifest(f"{os.path.dirname(source)}/manifest")
        make_private(folder.incoming)
        shutil.rmtree(stage, ignore_errors=True)
        for name in manifest.shipped:
            held, path = f"{source or holder.source}/{name}", f"{stage}/source/{name}"
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(os.readlink(held), path) if os.path.islink(held) else _borrow(held, path)
        _write_manifest(f"{stage}/manifest", manifest)


def pack(folder: JobFolder) -> str:
    """An archive of the shipped files as they are now, in a folder of its own. Empty if there is no snapshot."""
    files = [name for name in _manifest(folder.source_manifest).files if os.path.lexists(f"{folder.source}/{name}")]
    if not files:
        return ""
    make_private(folder.incoming)
    path = f"{tempfile.mkdtemp(dir=folder.incoming)}/source.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=1) as tar:
        for name in files:
            tar.inodes.clear()  # type: ignore[attr-defined]  # or a second name of a file would become a hard link
            tar.add(f"{folder.source}/{name}", name, recursive=False)
    return path


def uninstall(folder: JobFolder) -> bool:
    """Remove what was shipped, and tell whether the job left files of its own there."""
    for name, shipped in _installed(folder).shipped.items():
        _remove(folder.source, name, shipped)
    for parent, _folders, _files in os.walk(folder.source, topdown=False):
        if os.path.basename(parent) == "__pycache__":
            shutil.rmtree(parent, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.rmdir(parent)
    return os.path.exists(folder.source)


def _content(path: str) -> str:
    """Empty where there is no file or link."""
    if os.path.islink(path):
        return link_to(os.readlink(path))
    if not os.path.isfile(path):
        return ""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return _hash(file)
    return "unreadable"


def _hash(file: IO[bytes], copy: IO[bytes] | None = None) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
        if copy:
            copy.write(chunk)
    return digest.hexdigest()


def _set_aside(path: str) -> None:
    names = (f"{path}.kept-{number}" for number in itertools.count(1))
    os.rename(path, next(name for name in names if not os.path.lexists(name)))


def _remove(source: str, name: str, shipped: str) -> None:
    if _content(f"{source}/{name}") != content_of(shipped):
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
