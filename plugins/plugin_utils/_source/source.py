"""`job_source` on the controller: its files, their digest, and their archive."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...module_utils._job.codec import decode, encode
from ...module_utils._job.left_out import NOT_NAMED, PRIVATE
from ...module_utils._job.model import Refusal, Revision, name_some
from ...module_utils._job.source import (
    FOLDER,
    FOLDER_MODE,
    LARGE_FILE,
    Listing,
    Shipment,
    fingerprint,
    link_to,
    target_of,
)
from ...module_utils._node.tree import write_archive
from .._ansible import scratch
from .selection import Item, Selection

MOST_BYTES = 2 << 30
MOST_FILES = 200_000
_MOST_LEFT_OUT = 100
"""How many names of what is not shipped go into the job's records."""
_SMALL_BYTES, _SMALL_FILES = 256 << 10, 200


@dataclass(frozen=True)
class Source:
    digest: str
    root: str = ""
    """Empty for a source that was fetched from a node as an archive."""
    files: dict[str, str] = field(default_factory=dict)
    """The fingerprint of each."""
    is_small: bool = False
    """Cheaper to send along than to ask whether the node has it."""
    revision: Revision | None = None
    summary: str = ""
    to_storage: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def shipment(self) -> Shipment:
        return Shipment(self.summary, to_storage=self.to_storage)

    @classmethod
    def of(
        cls, path: Path, excluded: Sequence[str], own_files: Sequence[str] = (), *, is_bundled: bool = False
    ) -> Source:
        """The source is read once in a run, so every node gets the same. `own_files` are never shipped."""

        def scan(into: Path) -> None:
            source = _scan(path, excluded, own_files, is_bundled=is_bundled)
            into.write_text(json.dumps(encode(replace(source, summary="") if is_bundled else source)))

        try:
            return decode(cls, json.loads(scratch.once(f"source-{_key([str(path), excluded])}", scan).read_text()))
        except OSError as error:
            raise _unreadable(error) from None

    def archive(self, held: Mapping[str, str]) -> Path:
        """For a node that holds these files, which are only named in it."""
        same = {name for name, each in self.files.items() if held.get(name) == each}
        name = archive_name(self.digest) + (f"-less-{_key(sorted(same))}" if same else "")
        try:
            return scratch.once(name, lambda into: self._pack(into, same))
        except OSError as error:
            raise _unreadable(error) from None

    def _pack(self, into: Path, same: set[str]) -> None:
        if not self.root:
            raise Refusal("the job's source is on no node that can be reached", "Launch the job again.")
        write_archive(str(into), self.files, lambda name: f"{self.root}/{name}", same)
        sent = {name: each for name, each in self.files.items() if name not in same}
        if _read(self.root, [Item(name, link=target_of(each)) for name, each in sent.items()])[1] != sent:
            raise Refusal("job_source changed while it was being shipped", "Launch again.")


def _key(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def archive_name(digest: str) -> str:
    return f"{digest}.tar.gz"


def locate(text: str, playbook_dir: str, variable: str = "job_source") -> Path:
    places = [Path(base, os.path.expanduser(text)) for base in (os.getcwd(), playbook_dir)]
    for place in places:
        if place.exists():
            return place if place.is_fifo() else place.resolve()
    raise Refusal(f"{variable} {places[0]} was not found on the controller", f"Correct {variable}.")


def _unreadable(error: OSError) -> Refusal:
    remedy = "Make it readable, or name it in job_source_exclude."
    return Refusal(f"job_source cannot be read on the controller: {error}", remedy)


def _scan(path: Path, excluded: Sequence[str], own_files: Sequence[str], *, is_bundled: bool) -> Source:
    root = path if path.is_dir() else path.parent
    selection = Selection(root, excluded, own_files, is_bundled=is_bundled)
    items = _within_limits(selection.items() if path.is_dir() else [Item(path.name, path.stat().st_size)])
    if not items:
        raise Refusal(f"job_source {path} has no file to ship", "Check it, its .gitignore and job_source_exclude.")
    revision = selection.revision()
    digest, files = _read(str(root), sorted([*items, *_closed_folders(root, items)], key=_place))
    sizes = {item.name: item.size for item in items}
    is_small = sum(sizes.values()) <= _SMALL_BYTES and len(files) <= _SMALL_FILES
    ignored = _as_whole_folders(selection.left_out, sizes)
    summary = _summary(sizes, ignored, selection, revision)
    private = {name: PRIVATE for name in selection.private if name not in sizes}
    left_out = {**ignored, **private} if path.is_dir() else _beside(path)
    told = {name: left_out[name] for name in _outermost_first(left_out)[:_MOST_LEFT_OUT] if name.isprintable()}
    return Source(digest, str(root), files, is_small, revision, summary, selection.links.to_storage, told)


def _as_whole_folders(left_out: Mapping[str, str], shipped: Collection[str]) -> dict[str, str]:
    """A folder that ignores itself, as a fetched one or a tool's cache does, is named in place of its files."""
    folders = (name.removesuffix(".gitignore") for name in left_out if name.endswith("/.gitignore"))
    whole = tuple(folder for folder in folders if not any(name.startswith(folder) for name in shipped))
    return {next(filter(name.startswith, whole), name): why for name, why in left_out.items()}


def _beside(file: Path) -> dict[str, str]:
    names = os.listdir(file.parent) if os.access(file.parent, os.R_OK) else []
    return {name: NOT_NAMED for name in names if name != file.name}


def _outermost_first(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (name.startswith("."), name.rstrip("/").count("/"), name))


def _place(item: Item) -> list[str]:
    """A folder comes before what it holds."""
    return item.name.split("/")


def _closed_folders(root: Path, items: Iterable[Item]) -> list[Item]:
    """Those that not everybody may read. The others need no entry, since a node makes them for their files."""
    folders: set[str] = set()
    for item in items:
        name = item.name
        while (name := os.path.dirname(name)) and name not in folders:
            folders.add(name)
    return [Item(f"{name}/") for name in folders if _mode(Path(root, name).stat()) != FOLDER_MODE]


def _within_limits(found: Iterable[Item]) -> list[Item]:
    items, parts, total = [], dict[str, int](), 0
    for item in found:
        top = item.name.partition("/")[0]
        parts[top], total = parts.get(top, 0) + item.size + 512, total + item.size
        items.append(item)
        if total > MOST_BYTES or len(items) > MOST_FILES:
            raise Refusal(
                f"job_source has more than {MOST_BYTES >> 30} GiB or {MOST_FILES} files; "
                f"the largest part so far is {max(parts, key=parts.__getitem__)}",
                "Name data, checkpoints and venvs in .gitignore or job_source_exclude.",
            )
    return items


def _summary(sizes: Mapping[str, int], ignored: Iterable[str], selection: Selection, revision: Revision | None) -> str:
    large = sorted((name for name in sizes if sizes[name] >= LARGE_FILE), key=lambda name: -sizes[name])
    commit = f", commit {revision.commit[:12]}{' with uncommitted changes' * revision.dirty}" if revision else ""
    lines = [f"Source: {len(sizes)} file{'s' * (len(sizes) > 1)}, {sum(sizes.values()) / 1e6:.1f} MB{commit}"]
    if large:
        lines.append(f"Large: {name_some([f'{name} ({sizes[name] / 1e6:.0f} MB)' for name in large])}")
    if followed := selection.links.followed:
        lines.append(f"Copied through links: {name_some([f'{name} ({path})' for name, path in followed.items()], 10)}")
    if outermost := _outermost_first(ignored):
        lines.append(f"Left out by .gitignore or job_source_exclude: {name_some(outermost, 10)}")
    if kept_back := [name for name in selection.private if name not in sizes]:
        lines.append(f"Left out, as it may hold secrets: {name_some(kept_back)}. job_env_file passes its variables on.")
    return "\n".join(lines)


def _mode(status: os.stat_result) -> int:
    """Nobody else may write on a node. The owner can always read a file, and change a folder."""
    return status.st_mode & 0o755 | (stat.S_IRWXU if stat.S_ISDIR(status.st_mode) else stat.S_IRUSR)


def _read(root: str, items: Iterable[Item]) -> tuple[str, Listing]:
    """The digest of all, and the fingerprint of each. Records hold the digest, so its form must stay."""
    digest, files = hashlib.sha256(), {}
    for name, _size, link in items:
        path = f"{root}/{name}"
        if link:
            digest.update(os.fsencode(f"{name}\0link {link}\0"))
            files[name] = fingerprint(0, link_to(link))
            continue
        if name.endswith("/"):
            files[name] = fingerprint(_mode(os.stat(path)), FOLDER)
            digest.update(os.fsencode(f"{name}\0{files[name]}\0"))
            continue
        with open(path, "rb", buffering=0) as file:
            status, own = os.fstat(file.fileno()), hashlib.sha256()
            digest.update(os.fsencode(f"{name}\0{_mode(status)} {status.st_size}\0"))
            while chunk := file.read(min(status.st_size + 1, 1 << 20)):
                digest.update(chunk)
                own.update(chunk)
        files[name] = fingerprint(_mode(status), own.hexdigest())
    return digest.hexdigest()[:32], files
