"""What each launch of a job ran: its settings, commit, packages and shipped files.

The job's folder has the whole record and the files, each under its hash. A copy of the record without credentials lies
outside that folder, and outlives a clean.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import shutil
import tarfile
import tempfile
from dataclasses import dataclass, field, replace
from typing import IO, Any, Collection, Dict, Iterator, Optional, Tuple

from .._job import credentials
from .._job.codec import decode, encode
from .._job.folder import JobFolder, make_private, open_private, write_durably
from .._job.masking import mask
from .._job.model import Revision
from .._job.record import Record
from .._job.settings import Settings
from .._job.source import Listing, content_of, is_file
from . import storage, tree

MOST_LAUNCHES = 100
"""Of one job, with their files."""
MOST_BYTES = 1 << 30
"""For the files that only the launches before the latest have shipped."""
MOST_LASTING = 1000
"""Of all jobs on a host."""


@dataclass(frozen=True)
class LaunchRecord:
    number: int
    origin: str
    at: float
    settings: Settings
    hosts: Tuple[str, ...]
    """Those that the user named."""
    heals: int = 0
    """Set on a node that a heal has brought in. `hosts` may then be those of the heal."""
    revision: Optional[Revision] = None
    queue: bool = False
    after: Tuple[str, ...] = ()
    packages: Dict[str, str] = field(default_factory=dict)
    is_masked: bool = False
    """The settings had a credential, so this copy cannot be launched."""


def _places(folder: JobFolder) -> tuple[str, str]:
    return folder.launches, folder.lasting_launches


def _numbered(place: str, name: str) -> dict[int, str]:
    names = os.listdir(place) if os.path.isdir(place) else []
    found = (re.fullmatch(rf"{re.escape(name)}@([0-9]+)\.json", each) for each in names)
    return {int(match[1]): f"{place}/{match[0]}" for match in found if match}


def numbers(folder: JobFolder) -> list[int]:
    with contextlib.suppress(OSError):
        return sorted({number for place in _places(folder) for number in _numbered(place, folder.name)})
    return []


def next_number(folder: JobFolder, latest: Record | None) -> int:
    """The job's latest record counts too, since that of its launch may not be written yet."""
    return max([latest.launch.number if latest else 0, *numbers(folder)]) + 1


def _load(path: str) -> LaunchRecord | None:
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        return decode(LaunchRecord, json.load(file))
    return None


def read(folder: JobFolder, number: int) -> LaunchRecord | None:
    return next(filter(None, (_load(f"{place}/{folder.name}@{number}.json") for place in _places(folder))), None)


def write(folder: JobFolder, record: LaunchRecord, secrets: Collection[str]) -> None:
    whole = encode(record)
    settings = _masked(whole["settings"], secrets)
    lasting = {**whole, "settings": settings, "is_masked": settings != whole["settings"]}
    for place, data in zip(_places(folder), (whole, lasting)):
        make_private(place)
        write_durably(f"{place}/{folder.name}@{record.number}.json", json.dumps(data).encode())


def note_packages(folder: JobFolder, number: int, packages: dict[str, str], secrets: Collection[str]) -> None:
    """Under Slurm, those of a compute node take the place of the login node's."""
    with contextlib.suppress(OSError), settled(folder):
        record = _load(f"{folder.launches}/{folder.name}@{number}.json")
        if record and packages and record.packages != packages:
            write(folder, replace(record, packages=packages), secrets)


def _masked(value: Any, secrets: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {key: _masked(each, secrets) for key, each in value.items()}
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return [mask(word, secrets) for word in credentials.hidden_words(value)]
    return _masked([value], secrets)[0] if isinstance(value, str) else value


def open_lock(folder: JobFolder) -> IO[bytes]:
    return open(f"{folder.launches}/lock", "ab", opener=open_private)


@contextlib.contextmanager
def settled(folder: JobFolder) -> Iterator[None]:
    """Waits for the work that a launch has left in the background, which has a deadline."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            fcntl.flock(held.enter_context(open_lock(folder)), fcntl.LOCK_EX)
        yield


def listing(folder: JobFolder, digest: str) -> Listing:
    """Empty where the files are not kept."""
    with contextlib.suppress(OSError, ValueError), open(f"{folder.shipped}/{digest}.json", "rb") as file:
        return dict(json.load(file))
    return {}


def path_of(folder: JobFolder, fingerprinted: str) -> str:
    return f"{folder.shipped}/{content_of(fingerprinted)}"


def store(folder: JobFolder, digest: str, shipped: Listing, source: str, sent: IO[bytes] | None) -> None:
    """The job runs by now, and may rewrite its snapshot. So the files come from the archive, as far as it has them."""

    def lacks(name: str) -> bool:
        return is_file(shipped.get(name, "")) and not os.path.exists(path_of(folder, shipped[name]))

    def add(name: str, content: IO[bytes], size: int) -> None:
        if not storage.can_spare(folder.shipped, size):
            return
        with open(draft, "wb", opener=open_private) as copy:
            is_unchanged = tree.hash_of(content, copy) == content_of(shipped[name])
        if is_unchanged:
            os.rename(draft, path_of(folder, shipped[name]))

    draft = f"{folder.shipped}/draft"
    make_private(folder.shipped)
    write_durably(f"{folder.shipped}/{digest}.json", json.dumps(shipped).encode())
    if sent:
        with contextlib.suppress(tarfile.TarError), tarfile.open(fileobj=sent, mode="r|gz") as tar:
            for entry in tar:
                if entry.isfile() and lacks(entry.name) and (content := tar.extractfile(entry)):
                    add(entry.name, content, entry.size)
    for name in filter(lacks, shipped):
        if tree.has_file(source, name):
            with open(f"{source}/{name}", "rb") as file:
                add(name, file, os.fstat(file.fileno()).st_size)


def prune(folder: JobFolder) -> None:
    """The oldest go first."""
    paths = [path for _number, path in sorted(_numbered(folder.launches, folder.name).items(), reverse=True)]
    sizes = {entry.name: entry.stat().st_size for entry in _entries(folder.shipped)}
    kept: set[str] = set()
    room = 0
    for digest in dict.fromkeys(each.settings.source for each in filter(None, map(_load, paths[:MOST_LAUNCHES]))):
        names = {f"{digest}.json", *map(content_of, listing(folder, digest).values())} - kept
        room = room - sum(sizes.get(name, 0) for name in names) if kept else MOST_BYTES
        if room < 0:
            break
        kept |= names
    lasting = sorted(_entries(folder.lasting_launches), key=lambda entry: -entry.stat().st_mtime)
    unused = [f"{folder.shipped}/{name}" for name in sizes.keys() - kept]
    for path in (*paths[MOST_LAUNCHES:], *unused, *(entry.path for entry in lasting[MOST_LASTING:])):
        os.unlink(path)


def _entries(place: str) -> list[os.DirEntry[str]]:
    return list(os.scandir(place)) if os.path.isdir(place) else []


def pack(folder: JobFolder, digest: str) -> str:
    """An archive of that source, in a folder of its own. Empty unless all its files are kept, and intact."""
    files = listing(folder, digest)
    if not files or any(tree.content(path_of(folder, it)) != content_of(it) for it in files.values() if is_file(it)):
        return ""
    make_private(folder.incoming)
    place = tempfile.mkdtemp(dir=folder.incoming)
    try:
        tree.write_archive(f"{place}/source.tar.gz", files, lambda name: path_of(folder, files[name]))
    except OSError:
        shutil.rmtree(place)
        raise
    return f"{place}/source.tar.gz"
