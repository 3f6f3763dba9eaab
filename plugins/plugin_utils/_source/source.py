"""`job_source` on the controller: its files, their digest, and their archive."""

from __future__ import annotations

import hashlib
import json
import os
import stat
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ...module_utils._job.model import Refusal
from .._ansible import scratch
from . import ignore

MOST_BYTES = 2 << 30
MOST_FILES = 200_000
_SMALL_BYTES, _SMALL_FILES = 256 << 10, 200


@dataclass(frozen=True)
class Source:
    digest: str
    root: str = ""
    """Empty for a source that was fetched from a node as an archive."""
    files: Sequence[str] = ()
    is_small: bool = False
    """Cheaper to send along than to ask whether the node has it."""

    @classmethod
    def of(cls, path: Path, excluded: Sequence[str], *, outer_rules: bool = True) -> Source:
        """The source is read once in a run, so every node gets the same."""

        def scan(into: Path) -> None:
            into.write_text(json.dumps(asdict(_scan(path, excluded, outer_rules=outer_rules))))

        key = hashlib.sha256(json.dumps([str(path), excluded]).encode()).hexdigest()
        try:
            return cls(**json.loads(scratch.once(f"source-{key}", scan).read_text()))
        except OSError as error:
            raise _unreadable(error) from None

    def archive(self) -> Path:
        try:
            return scratch.once(archive_name(self.digest), self._pack)
        except OSError as error:
            raise _unreadable(error) from None

    def _pack(self, into: Path) -> None:
        if not self.root:
            raise Refusal("the job's source is on no node that can be reached", "Launch the job again.")
        with tarfile.open(into, "w:gz", compresslevel=1) as tar:
            for name in self.files:
                path, entry = Path(self.root, name), tarfile.TarInfo(name)
                if _stays_link(self.root, path):
                    entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
                    tar.addfile(entry)
                    continue
                with path.open("rb") as file:
                    status = os.fstat(file.fileno())
                    entry.size, entry.mode = status.st_size, _mode(status)
                    tar.addfile(entry, file)
        if _digest(self.root, self.files) != self.digest:
            raise Refusal("job_source changed while it was being shipped", "Launch again.")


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


def _scan(path: Path, excluded: Sequence[str], *, outer_rules: bool) -> Source:
    root = str(path if path.is_dir() else path.parent)
    if path.is_dir():
        prefix, rules = _outer_rules(path) if outer_rules else ("", [])
        found = _walk(root, "", prefix, rules, ignore.parse([".git", *excluded], prefix))
    else:
        found = iter([(path.name, path.stat().st_size)])
    files, sizes = [], dict[str, int]()
    total = 0
    for name, size in found:
        top = name.partition("/")[0]
        files.append(name)
        sizes[top], total = sizes.get(top, 0) + size + 512, total + size
        if total > MOST_BYTES or len(files) > MOST_FILES:
            raise Refusal(
                f"job_source has more than {MOST_BYTES >> 30} GiB or {MOST_FILES} files; "
                f"the largest part so far is {max(sizes, key=sizes.__getitem__)}",
                "Name data, checkpoints and venvs in .gitignore or job_source_exclude.",
            )
    if not files:
        raise Refusal(f"job_source {path} has no file to ship", "Check it, its .gitignore and job_source_exclude.")
    return Source(_digest(root, files), root, files, total <= _SMALL_BYTES and len(files) <= _SMALL_FILES)


def _rules_in(folder: str | Path, prefix: str) -> list[ignore.Rule]:
    path = Path(folder, ".gitignore")
    lines = path.read_text("utf-8-sig", "surrogateescape").split("\n") if path.is_file() else []
    return ignore.parse(lines, prefix)


def _outer_rules(path: Path) -> tuple[str, list[ignore.Rule]]:
    """Of the repository that the source lies in, unless they ignore the very folder that the user asked for."""
    top = next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), path)
    prefix, rules = "", list[ignore.Rule]()
    for part in path.relative_to(top).parts:
        rules += _rules_in(top / prefix, prefix)
        if ignore.is_ignored(rules, prefix + part, is_folder=True):
            return "", []
        prefix += f"{part}/"
    return prefix, rules


def _walk(
    root: str, inside: str, prefix: str, rules: list[ignore.Rule], excluded: list[ignore.Rule]
) -> Iterator[tuple[str, int]]:
    rules = rules + _rules_in(f"{root}/{inside}", prefix + inside)
    every_rule = rules + excluded
    for entry in sorted(os.scandir(f"{root}/{inside}"), key=lambda entry: entry.name):
        name, is_folder = inside + entry.name, entry.is_dir(follow_symlinks=False)
        if ignore.is_ignored(every_rule, prefix + name, is_folder=is_folder):
            continue
        if is_folder:
            yield from _walk(root, f"{name}/", prefix, rules, excluded)
        elif entry.is_symlink() and _stays_link(root, entry.path):
            yield name, 0
        elif entry.is_file():
            yield name, entry.stat().st_size


def _stays_link(root: str, path: str | Path) -> bool:
    """A link to a file outside the source would dangle on the nodes, so the file is shipped in its place."""
    if not os.path.islink(path):
        return False
    inside = not os.path.isabs(os.readlink(path)) and Path(path).resolve().is_relative_to(root)
    return not os.path.isfile(path) or inside


def _mode(status: os.stat_result) -> int:
    return 0o755 if status.st_mode & stat.S_IXUSR else 0o644


def _digest(root: str, files: Sequence[str]) -> str:
    digest = hashlib.sha256()
    for name in files:
        path = f"{root}/{name}"
        if _stays_link(root, path):
            digest.update(os.fsencode(f"{name}\0link {os.readlink(path)}\0"))
            continue
        with open(path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            digest.update(os.fsencode(f"{name}\0{_mode(status)} {status.st_size}\0"))
            while chunk := file.read(min(status.st_size + 1, 1 << 20)):
                digest.update(chunk)
    return digest.hexdigest()[:32]
