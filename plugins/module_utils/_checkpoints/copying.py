"""Getting a version's files into a node's vault, from their place or from a peer, without filling the disk."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import shutil
from typing import IO, Callable, Iterable, Iterator, Mapping, Sequence

from .._job.folder import make_private, open_private
from .._node import tree
from .._node.transfer import FileClient, TransferError
from .model import File, Version
from .vault import Vault, has

DRAFT = ".muster-draft"
_LINKED_FROM = 1 << 20
"""A smaller file is copied, since `latest` and its like are rewritten even where each save has a new name."""
_LARGEST_MARGIN = 1 << 30
_SYNC_BYTES = 256 << 20

OnBytes = Callable[[int], None]
"""It hears of each piece of work, and raises to cancel."""


def spare_bytes(folder: str) -> float:
    """What is free there, less a margin of a twentieth of the disk or 1 GiB."""
    disk = shutil.disk_usage(folder)
    return disk.free - min(disk.total // 20, _LARGEST_MARGIN) if disk.total else float("inf")


def require_room(vault: Vault, size: int, reserved: int) -> None:
    """`reserved` is what the job needs for its own next save."""
    if size and spare_bytes(vault.path) < size + reserved:
        raise OSError(errno.ENOSPC, f"there is no room for {size} more bytes in {vault.path}")


def duplicate(original: str, path: str, file: File, version: Version, on_bytes: OnBytes) -> None:
    """A hard link where nothing writes to the file again, else a reflink or a copy. The path must be free."""
    if file.link:
        os.symlink(file.link, path)
        return
    if is_linked(file, version):
        with contextlib.suppress(OSError):
            os.link(original, path)
            return
    with open(original, "rb") as source, draft(path, file) as copy:
        if not tree.clone(source, copy):
            on_piece = _syncing(copy, on_bytes)
            while count := os.sendfile(copy.fileno(), source.fileno(), None, 8 << 20):
                on_piece(count)
        if not has(original, file):
            raise OSError(errno.ESTALE, f"{original} changed while it was copied")


def is_linked(file: File, version: Version) -> bool:
    return not version.is_rewritten and file.size >= _LINKED_FROM


def protect(
    vault: Vault, version: Version, wanted: Iterable[tuple[int, str]], reserved: int, on_bytes: OnBytes
) -> None:
    """Of the wanted files, each given by part and name, copy those that are only in their place."""
    exposed = [each for each in wanted if vault.locate(version, *each) not in (None, vault.place(version, *each))]
    files = [version.parts[part].files[name] for part, name in exposed]
    can_link = os.stat(vault.path).st_dev == os.stat(vault.root).st_dev
    if not (can_link or version.is_rewritten):  # nothing overwrites it, and a copy could fill a small home
        return
    require_room(vault, sum(file.size for file in files if not is_linked(file, version)), reserved)
    for (part, name), file in zip(exposed, files):
        duplicate(f"{vault.root}/{name}", _cleared(vault.place(version, part, name)), file, version, on_bytes)


class Fetcher:
    def __init__(self, vault: Vault, version: Version, peers: Mapping[str, tuple[str, int]], key: str) -> None:
        self._vault, self._version, self._peers, self._key = vault, version, peers, key
        self._clients: dict[str, FileClient] = {}
        self._failed: dict[str, str] = {}

    def fetch(self, part: int, name: str, sources: Sequence[str], on_bytes: OnBytes) -> None:
        """From the first source that delivers."""
        file, path = self._version.parts[part].files[name], _cleared(self._vault.place(self._version, part, name))
        if file.link:
            os.symlink(file.link, path)
            return
        if not any(self._pull(host, part, name, path, on_bytes) for host in sources if host not in self._failed):
            why = "; ".join(self._failed.values()) or "no node has it"
            raise OSError(errno.EIO, f"{name} could not be copied ({why})")

    def _pull(self, host: str, part: int, name: str, path: str, on_bytes: OnBytes) -> bool:
        file, request = self._version.parts[part].files[name], f"{self._version.id}/{part}/{name}"
        try:
            self._clients[host] = self._clients.get(host) or FileClient(self._peers[host], self._key)
            with draft(path, file) as copy:
                digest = self._clients[host].pull(request, file.size, copy, _syncing(copy, on_bytes))
        except TransferError as error:
            self._failed[host] = f"{host}: {error}"
            return False
        with open(_cleared(self._vault.hash_note(self._version, part, name)), "w", encoding="ascii") as note:
            note.write(digest)
        return True

    def close(self) -> None:
        for client in self._clients.values():
            client.close()


def arrival_hash(vault: Vault, version: Version, part: int, name: str) -> str:
    """Empty for a file that this node has written itself."""
    with contextlib.suppress(OSError), open(vault.hash_note(version, part, name), encoding="ascii") as note:
        return note.read()
    return ""


def drop_damaged(vault: Vault, version: Version, wanted: Iterable[tuple[int, str]], on_bytes: OnBytes) -> None:
    """Remove those copies from peers that are about to be used, and no longer have the hash with which they came."""
    for part, name in wanted:
        path, file = vault.place(version, part, name), version.parts[part].files[name]
        expected, digest = arrival_hash(vault, version, part, name), hashlib.sha256()
        if expected and has(path, file) and not has(f"{vault.root}/{name}", file):
            with open(path, "rb") as copy:
                while piece := copy.read(1 << 20):
                    digest.update(piece)
                    on_bytes(len(piece))
            if digest.hexdigest() != expected:
                os.unlink(path)


def _syncing(copy: IO[bytes], on_bytes: OnBytes) -> OnBytes:
    """A single sync at the end of a large file could take longer than the coordinator waits for a sign of life."""
    unsynced = 0

    def on_piece(count: int) -> None:
        nonlocal unsynced
        unsynced += count
        if unsynced > _SYNC_BYTES:
            unsynced = 0
            os.fdatasync(copy.fileno())
        on_bytes(count)

    return on_piece


def _cleared(path: str) -> str:
    make_private(os.path.dirname(path))
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    return path


@contextlib.contextmanager
def draft(path: str, file: File) -> Iterator[IO[bytes]]:
    """The file appears at the path once it is on the disk, with the original's time."""
    unfinished = path + DRAFT
    try:
        with open(unfinished, "wb", opener=open_private) as copy:
            yield copy
            copy.flush()
            os.fsync(copy.fileno())
        os.chmod(unfinished, file.mode & 0o777)
        os.utime(unfinished, ns=(file.time * 1_000_000,) * 2)
        os.rename(unfinished, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(unfinished)
