"""`job_source` on the controller: its files, their digest, and their archive."""

from __future__ import annotations

import hashlib
import json
import os
import stat
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...module_utils._job.codec import decode, encode
from ...module_utils._job.model import Refusal, Revision, name_some
from ...module_utils._job.source import Listing, fingerprint, link_to
from .._ansible import scratch
from . import git
from .selection import Selection, stays_link

MOST_BYTES = 2 << 30
MOST_FILES = 200_000
_SMALL_BYTES, _SMALL_FILES = 256 << 10, 200
_LARGE_FILE = 20_000_000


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

    @classmethod
    def of(
        cls, path: Path, excluded: Sequence[str], own_files: Sequence[str] = (), *, is_bundled: bool = False
    ) -> Source:
        """The source is read once in a run, so every node gets the same. `own_files` are written by this run."""

        def scan(into: Path) -> None:
            source = _scan(path, excluded, own_files, in_repository=not is_bundled)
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
        with tarfile.open(into, "w:gz", compresslevel=1) as tar:
            for name, each in self.files.items():
                path, entry = Path(self.root, name), tarfile.TarInfo(name)
                if stays_link(self.root, path):
                    entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
                    tar.addfile(entry)
                elif name in same:
                    entry.type, entry.linkname = tarfile.LNKTYPE, each
                    tar.addfile(entry)
                else:
                    with path.open("rb") as file:
                        status = os.fstat(file.fileno())
                        entry.size, entry.mode = status.st_size, _mode(status)
                        tar.addfile(entry, file)
        sent = {name: each for name, each in self.files.items() if name not in same}
        if _read(self.root, sent)[1] != sent:
            raise Refusal("job_source changed while it was being shipped", "Launch again.")


def _key(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def archive_name(digest: str) -> str:
    return f"{digest}.tar.gz"


def locate(text: str, playbook_dir: str) -> Path:
    places = [Path(base, os.path.expanduser(text)) for base in (os.getcwd(), playbook_dir)]
    for place in places:
        if place.exists():
            return place.resolve()
    raise Refusal(f"job_source {places[0]} was not found on the controller", "Correct job_source.")


def _unreadable(error: OSError) -> Refusal:
    remedy = "Make it readable, or name it in job_source_exclude."
    return Refusal(f"job_source cannot be read on the controller: {error}", remedy)


def _scan(path: Path, excluded: Sequence[str], own_files: Sequence[str], *, in_repository: bool) -> Source:
    root = path if path.is_dir() else path.parent
    selection = Selection(root, excluded, own_files, in_repository=in_repository)
    sizes = _within_limits(selection.files() if path.is_dir() else [(path.name, path.stat().st_size)])
    if not sizes:
        raise Refusal(f"job_source {path} has no file to ship", "Check it, its .gitignore and job_source_exclude.")
    has_untracked = not sizes.keys() <= selection.tracked
    revision = git.revision(str(root), has_untracked=has_untracked) if selection.tracked else None
    digest, files = _read(str(root), sizes)
    is_small = sum(sizes.values()) <= _SMALL_BYTES and len(files) <= _SMALL_FILES
    return Source(digest, str(root), files, is_small, revision, _summary(sizes, selection.left_out, revision))


def _within_limits(found: Iterable[tuple[str, int]]) -> dict[str, int]:
    sizes, parts, total = {}, dict[str, int](), 0
    for name, size in found:
        top = name.partition("/")[0]
        sizes[name], parts[top], total = size, parts.get(top, 0) + size + 512, total + size
        if total > MOST_BYTES or len(sizes) > MOST_FILES:
            raise Refusal(
                f"job_source has more than {MOST_BYTES >> 30} GiB or {MOST_FILES} files; "
                f"the largest part so far is {max(parts, key=parts.__getitem__)}",
                "Name data, checkpoints and venvs in .gitignore or job_source_exclude.",
            )
    return sizes


def _summary(sizes: Mapping[str, int], left_out: Sequence[str], revision: Revision | None) -> str:
    large = sorted((name for name in sizes if sizes[name] >= _LARGE_FILE), key=lambda name: -sizes[name])
    commit = f", commit {revision.commit[:12]}{' with uncommitted changes' * revision.dirty}" if revision else ""
    lines = [f"Source: {len(sizes)} file{'s' * (len(sizes) > 1)}, {sum(sizes.values()) / 1e6:.1f} MB{commit}"]
    if large:
        lines.append(f"Large: {name_some([f'{name} ({sizes[name] / 1e6:.0f} MB)' for name in large])}")
    if left_out:
        outermost = sorted(left_out, key=lambda name: (name.startswith("."), name.rstrip("/").count("/")))
        lines.append(f"Left out by .gitignore or job_source_exclude: {name_some(outermost, 10)}")
    return "\n".join(lines)


def _mode(status: os.stat_result) -> int:
    return 0o755 if status.st_mode & stat.S_IXUSR else 0o644


def _read(root: str, names: Iterable[str]) -> tuple[str, Listing]:
    """The digest of all, and the fingerprint of each. Records hold the digest, so its form must stay."""
    digest, files = hashlib.sha256(), {}
    for name in names:
        path = f"{root}/{name}"
        if stays_link(root, path):
            digest.update(os.fsencode(f"{name}\0link {os.readlink(path)}\0"))
            files[name] = fingerprint(0, link_to(os.readlink(path)))
            continue
        with open(path, "rb", buffering=0) as file:
            status, own = os.fstat(file.fileno()), hashlib.sha256()
            digest.update(os.fsencode(f"{name}\0{_mode(status)} {status.st_size}\0"))
            while chunk := file.read(min(status.st_size + 1, 1 << 20)):
                digest.update(chunk)
                own.update(chunk)
        files[name] = fingerprint(_mode(status), own.hexdigest())
    return digest.hexdigest()[:32], files
