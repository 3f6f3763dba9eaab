"""The job's copy of `job_source`.

A new source is first unpacked beside the snapshot, where the checks can look at it while the old job still runs. Only
a launch that has claimed the node moves it in, file by file, so that what the job wrote there stays. The manifest
of the last source tells which shipped files the job has rewritten.

Nothing writes into a stage, so it may have hard links to the snapshot. Any copy that a job or its `job_setup` gets has
files of its own.
"""

from __future__ import annotations

import contextlib
import functools
import io
import json
import os
import shutil
import tarfile
import tempfile
import threading
import time
import zlib
from typing import IO, Iterator, NamedTuple

from .._job.folder import JobFolder, make_private, open_private, write_durably
from .._job.model import Refusal
from .._job.source import (
    FOLDER,
    FOLDER_MODE,
    Listing,
    SourceNeededError,
    content_of,
    describe_changes,
    fingerprint,
    link_to,
    mode_of,
)
from . import storage, tree

_ABANDONED_AFTER = 3600
_ROOM_TO_UNPACK = 8
"""Times the size of an archive."""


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


def shipped_in(source: str) -> Listing:
    """Of a snapshot, a stage or a copy of either. Each has its manifest beside it."""
    return _installed(JobFolder(os.path.dirname(source), "")).shipped


def shipped_until(source: str) -> tuple[set[str], float]:
    """The shipped files' names, and a time after which only the job has written to them."""
    return set(shipped_in(source)), _shipped_at(source)


def _shipped_at(source: str) -> float:
    manifest = JobFolder(os.path.dirname(source), "").source_manifest
    return os.path.getmtime(manifest) if os.path.exists(manifest) else 0


def _is_in_place(folder: JobFolder, digest: str) -> bool:
    current, files, _shipped = _manifest(folder.source_manifest)
    return current == digest and all(os.path.lexists(f"{folder.source}/{name}") for name in files)


def _held(folder: JobFolder) -> Listing:
    current, _files, shipped = _installed(folder)
    return {name: each for name, each in shipped.items() if current and tree.has_file(folder.source, name)}


class Written(NamedTuple):
    """The outermost paths in a snapshot that are not as they were shipped."""

    own: list[str]
    installed: list[str]
    """Venvs and the like, which `job_setup` makes. They are no result of the job."""


def written(source: str, *, is_quick: bool = False) -> Written:
    """A quick look misses the shipped files that were rewritten before the source last changed."""
    shipped, found = shipped_in(source), Written([], [])
    folders = {name[:at] for name in shipped for at, letter in enumerate(name) if letter == "/"}
    since = _shipped_at(source) if is_quick else 0
    waiting = [""] if os.path.isdir(source) else []
    while waiting:
        parent = waiting.pop(0)
        for entry in sorted(os.scandir(f"{source}/{parent}"), key=lambda each: each.name):
            name = parent + entry.name
            with contextlib.suppress(FileNotFoundError):  # the job has just removed it
                if name in folders and entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{name}/")
                elif name in shipped:
                    is_new = entry.stat(follow_symlinks=False).st_mtime >= since
                    found.own.extend([name] if is_new and tree.content(entry.path) != content_of(shipped[name]) else [])
                elif entry.name != "__pycache__":
                    (found.installed if tree.is_installation(entry.path) else found.own).append(name)
    return found


def _rewritten(source: str) -> set[str]:
    return shipped_in(source).keys() & written(source).own


@contextlib.contextmanager
def staged(
    folder: JobFolder, digest: str, archive: IO[bytes] | None, *, keep: bool, fresh: bool = False
) -> Iterator[str]:
    """Yield a folder that holds this source. With `keep` it stays for `install`; without, nothing is left.

    With `fresh`, a shipped file that the job has rewritten does not count as held.
    """
    stage = f"{folder.incoming}/{digest}"
    rewritten = _rewritten(folder.source) if fresh and digest else set()
    if rewritten and keep and _rewritten(f"{stage}/source"):
        shutil.rmtree(stage)
    if not digest:
        yield ""
    elif _is_in_place(folder, digest) and not rewritten:
        yield folder.source
    elif os.path.isdir(stage) and _manifest(f"{stage}/source.json").shipped:
        yield f"{stage}/source"
    elif archive is None:
        raise SourceNeededError({name: each for name, each in _held(folder).items() if name not in rewritten})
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
    return describe_changes(before, shipped_in(source)) if before else ""


def _stage(folder: JobFolder, stage: str, archive: IO[bytes]) -> None:
    make_private(folder.incoming)
    for entry in os.scandir(folder.incoming):
        with contextlib.suppress(OSError):
            is_unusable = entry.path == stage and not _manifest(f"{stage}/source.json").shipped
            if is_unusable or time.time() - entry.stat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(entry.path)
    draft = tempfile.mkdtemp(dir=folder.incoming)
    keeping = threading.Thread(target=_keep_archive, args=(archive, draft))
    keeping.start()
    try:
        _unpack(folder, os.path.basename(stage), archive, draft)
        keeping.join()
        try:
            os.rename(draft, stage)
        except OSError:
            if not os.path.isdir(stage):  # else another controller has just brought the same source
                raise
    finally:
        keeping.join()
        shutil.rmtree(draft, ignore_errors=True)


def _unpack(folder: JobFolder, digest: str, archive: IO[bytes], stage: str) -> None:
    """Symbolic links come last, so that nothing is written through one. A hard link stands for a file that is held."""
    held = functools.lru_cache(lambda: _held(folder))
    shipped, links = {}, []
    with tarfile.open(fileobj=archive, mode="r|gz") as tar:
        for entry in tar:
            if entry.name.startswith("/") or ".." in entry.name.split("/"):
                raise Refusal(f"the source archive names a path outside itself: {entry.name!r}", "Launch again.")
            name = entry.name + "/" * entry.isdir()
            path = f"{stage}/source/{name}"
            os.makedirs(os.path.dirname(path), FOLDER_MODE, exist_ok=True)
            shipped[name] = _read_entry(tar, entry, path)
            if entry.isfile() or entry.isdir():
                os.chmod(path, entry.mode & 0o755)
            elif entry.issym():
                links.append((entry.linkname, path))
            elif held().get(entry.name) == entry.linkname:
                _borrow(f"{folder.source}/{entry.name}", path)
            else:
                raise Refusal("another launch changed the snapshot while this one's was shipped", "Launch again.")
    for destination, path in links:
        os.symlink(destination, path)
    _write_manifest(f"{stage}/source.json", _Manifest(digest, list(shipped), shipped))


def _read_entry(tar: tarfile.TarFile, entry: tarfile.TarInfo, path: str) -> str:
    """The entry's fingerprint. A file's content is written to the path."""
    content = tar.extractfile(entry) if entry.isfile() else None
    if entry.isdir():
        return fingerprint(entry.mode, FOLDER)
    if content is None:
        return entry.linkname if entry.islnk() else fingerprint(0, link_to(entry.linkname))
    with open(path, "wb", opener=open_private) as copy:
        return fingerprint(entry.mode, tree.hash_of(content, copy))


def _keep_archive(archive: IO[bytes], stage: str) -> None:
    """For the launch's record. One from a depot has no name to link to, so it is copied while it is unpacked."""
    with contextlib.suppress(OSError):
        if isinstance(archive, io.BytesIO):
            with open(f"{stage}/sent", "wb", opener=open_private) as copy:
                copy.write(archive.getvalue())
        elif storage.can_spare(stage, _ROOM_TO_UNPACK * os.path.getsize(archive.name)):
            _borrow(archive.name, f"{stage}/sent")


def _borrow(held: str, path: str) -> None:
    try:
        os.link(held, path)
    except OSError:  # another filesystem, or one without hard links
        tree.copy_file(held, path)


def install(folder: JobFolder, digest: str) -> str:
    """Make the staged source the snapshot. The caller holds the folder's lock, and no job runs."""
    if not digest:
        return ""
    if _is_in_place(folder, digest):
        return folder.source
    stage = f"{folder.incoming}/{digest}"
    after = _manifest(f"{stage}/source.json").shipped
    if not after:
        raise Refusal("the source that was shipped for this launch is gone", "Launch again.")
    # Set aside first: if we are cut short, the next launch must not take a half-moved stage for a whole one.
    moving = tempfile.mkdtemp(dir=folder.incoming)
    os.rename(stage, moving)
    current, earlier, before = _installed(folder)
    _write_manifest(folder.source_manifest, _Manifest("", sorted({*earlier, *after}), before))
    for name in set(earlier) - set(after):
        tree.remove(folder.source, name, before.get(name, ""))
    for name, new in after.items():
        old, path = before.get(name, ""), f"{folder.source}/{name}"
        if name.endswith("/"):
            tree.make_folders(folder.source, name)
            os.chmod(path, mode_of(new))
        # After an install that was cut short, the file in place may be from neither source.
        elif not (current and content_of(new) == content_of(old) and tree.is_reached(folder.source, name)):
            tree.move_in(f"{moving}/source/{name}", folder.source, name, (content_of(old), content_of(new)))
        elif new != old and not os.path.islink(path):
            os.chmod(path, mode_of(new))
    for name in set(earlier) - set(after):
        if name.endswith("/") and tree.is_reached(f"{moving}/source", name) and tree.is_reached(folder.source, name):
            os.chmod(f"{folder.source}/{name}", FOLDER_MODE)
    os.replace(f"{moving}/source.json", folder.source_manifest)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(folder.source_archive)
    with contextlib.suppress(FileNotFoundError):
        os.replace(f"{moving}/sent", folder.source_sent)
    shutil.rmtree(moving, ignore_errors=True)
    return folder.source


def copy(source: str, folder: JobFolder, digest: str) -> None:
    """Stage another job's snapshot, or the source that `staged` has given it, for `install` in this folder."""
    if digest and not _is_in_place(folder, digest):
        shutil.rmtree(f"{folder.incoming}/{digest}", ignore_errors=True)
        duplicate(source, f"{folder.incoming}/{digest}")


def duplicate(source: str, place: str) -> str:
    """Copy the shipped files into a new folder under `place`, and return that. The manifest comes last."""
    manifest = _installed(JobFolder(os.path.dirname(source), ""))
    make_private(f"{place}/source")
    tree.copy_all(source, f"{place}/source", manifest.shipped)
    there = {name: each for name, each in manifest.shipped.items() if os.path.lexists(f"{place}/source/{name}")}
    _write_manifest(f"{place}/source.json", _Manifest(manifest.digest, list(there), there))
    return f"{place}/source"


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
        tree.remove(folder.source, name, shipped)
    tree.prune(folder.source)
    return os.path.exists(folder.source)
