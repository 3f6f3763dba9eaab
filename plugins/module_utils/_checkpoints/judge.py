"""From what each node has found to whether a checkpoint is whole across all of them. Pure."""

from __future__ import annotations

import hashlib
import posixpath
from collections import Counter
from dataclasses import dataclass, replace
from enum import Enum
from typing import Mapping, Sequence

from . import names
from .layouts.base import Pieces, Wholeness
from .layouts.registry import OF_A_FRAMEWORK, recognise
from .model import File, Found, Part, Version


class Moment(Enum):
    RUNNING = "running"
    FINISHED = "finished"
    """Every rank has exited with 0."""
    STOPPED = "stopped"
    CUT = "cut"
    """A rank or a node has failed, or nobody knows how the ranks ended."""


@dataclass(frozen=True)
class Scene:
    moment: Moment
    hosts: tuple[str, ...]
    ranks: int
    origin: str


@dataclass(frozen=True)
class Candidate:
    version: Version
    wholeness: Wholeness


def assess(found: Mapping[str, Sequence[Found]], known: Sequence[Version], scene: Scene) -> list[Candidate]:
    """All that differs from the known versions, which are in the order of their age. `found` is by host."""
    groups: dict[tuple[str, str], dict[str, Found]] = {}
    for host in scene.hosts:
        for each in found.get(host, ()):
            groups.setdefault((each.root, each.key), {})[host] = each
    judged = {key: _judge(group, known, scene) for key, group in groups.items()}
    candidates = [each for each in judged.values() if each]
    recognised = [each.version for each in candidates if each.wholeness is Wholeness.WHOLE] + list(known)
    return [_by_its_series(each, groups, recognised, scene) for each in candidates]


def _judge(group: Mapping[str, Found], known: Sequence[Version], scene: Scene) -> Candidate | None:
    first = next(iter(group.values()))
    earlier = [version for version in known if (version.root, version.key) == (first.root, first.key)]
    stamps = {(name, file.stamp) for each in group.values() for name, file in each.files.items()}
    if stamps and any(stamps <= version.stamps for version in earlier):
        return None
    parts = _parts(group, earlier, scene)
    pointers = {name for each in group.values() for name in each.pointers}
    files = {name: file for part in reversed(parts) for name, file in part.files.items() if name not in pointers}
    name = first.key if first.is_folder else _main_of(first.key, files)
    base = first.key if first.is_folder else posixpath.dirname(first.key)
    inside = {each[len(base) :].lstrip("/"): file for each, file in files.items()}
    layout, wholeness = recognise(Pieces(posixpath.basename(name), first.is_folder, inside, bool(pointers)))
    time = max((file.time for part in parts for file in part.files.values()), default=0)
    identity = (first.root, first.key, [sorted((each, it.stamp) for each, it in part.files.items()) for part in parts])
    version = Version(
        id=hashlib.sha256(ascii(identity).encode()).hexdigest()[:16],
        root=first.root,
        key=first.key,
        name=name,
        layout=layout or "named" * first.is_named,
        step=_step_of(name, inside),
        time=time,
        order=time,
        origin=scene.origin,
        ranks=scene.ranks,
        parts=parts,
        has_state=layout in OF_A_FRAMEWORK or any(file.has_state for file in files.values()),
        is_rewritten=bool(earlier) or not names.is_numbered(name),
    )
    if wholeness is Wholeness.UNKNOWN and not layout and first.is_named and files:
        wholeness = _of_any_format(group, earlier, scene)
    if _mixes_saves(version) or (wholeness is Wholeness.WHOLE and _lags(version, known, scene)):
        wholeness = Wholeness.PARTIAL
    return Candidate(version, wholeness)


def _parts(group: Mapping[str, Found], earlier: Sequence[Version], scene: Scene) -> tuple[Part, ...]:
    """Without the files that another node has written anew."""
    files = {host: {**each.files, **each.pointers} for host, each in group.items()}
    old = {stamp for version in earlier for stamp in version.stamps}
    renewed = {name for each in files.values() for name, file in each.items() if (name, file.stamp) not in old}
    highest: dict[str, int] = {}
    if not any(version.parts[1:] for version in earlier):  # else each node's file may be a shard of its own
        for name, file in (pair for each in files.values() for pair in each.items()):
            highest[name] = max(highest.get(name, 0), file.step or 0)

    def is_current(name: str, file: File) -> bool:
        is_behind = file.step is not None and file.step < highest.get(name, 0)
        return not (is_behind or (name in renewed and (name, file.stamp) in old))

    current = {host: {name: it for name, it in each.items() if is_current(name, it)} for host, each in files.items()}
    return tuple(Part(host, scene.hosts.index(host), each) for host, each in current.items() if each)


def _main_of(key: str, files: Mapping[str, File]) -> str:
    """`step-5/model.pt` and `step-5/optimizer.pt` are known by their folder, and other files by the model's."""
    if key.endswith("/*") and len(files) > 1:
        return posixpath.dirname(key)
    return min(files, key=lambda name: ("model" not in posixpath.basename(name), names.numbers_in(name), name))


def _step_of(name: str, files: Mapping[str, File]) -> int | None:
    stated = [file.step for each, file in files.items() if file.step is not None and "config" not in each]
    return next((step for step in (names.step_in(name), *stated) if step is not None), None)


def _of_any_format(group: Mapping[str, Found], earlier: Sequence[Version], scene: Scene) -> Wholeness:
    """For what only `job_checkpoints` calls a checkpoint. A file that is left alone by living ranks is written."""
    files = [file for each in group.values() for file in each.files.values()]
    is_one_sound_file = len(files) == 1 and files[0].is_sound and not any(each.is_folder for each in group.values())
    is_settled = scene.moment is Moment.RUNNING and all(each.is_settled for each in group.values())
    if is_one_sound_file or is_settled or scene.moment is Moment.FINISHED:
        return Wholeness.WHOLE
    return Wholeness.PARTIAL if any(version.origin == scene.origin for version in earlier) else Wholeness.UNKNOWN


def _mixes_saves(version: Version) -> bool:
    """Whether the ranks' files name different steps, or a file is newer than the list that should have followed it."""
    steps: dict[str, set[int]] = {}
    for part in version.parts:
        for name, file in part.files.items():
            steps.setdefault(names.without_rank(name), set()).update({file.step} - {None})  # type: ignore[arg-type]
            listed = [part.files.get(posixpath.join(posixpath.dirname(name), need)) for need in file.needs]
            if name.endswith(".metadata") and any(each and each.time > file.time for each in listed):
                return version.is_rewritten
    return any(len(each) > 1 for each in steps.values())


def _lags(version: Version, known: Sequence[Version], scene: Scene) -> bool:
    """Whether this save has yet to write a file that the one before it had."""
    alike = [each for each in known if _series(each) == _series(version) and each.ranks == version.ranks]
    before = next((each for each in reversed(alike) if each.origin == scene.origin), None)
    if before is None or scene.moment is Moment.FINISHED:
        return False
    if before.stamps <= version.stamps:  # it has only gained a file that came late
        return False
    # Each node has files of a later save than the last that we saw, but perhaps not of the same one.
    if before.key == version.key and version.parts[1:] and scene.moment is Moment.CUT:
        return True
    return bool(_states_in(before, set()) - _states_in(version, before.stamps))


def _states_in(version: Version, but_for: set[tuple[str, tuple[int, int]]]) -> Counter[str]:
    files = ((name, file) for part in version.parts for name, file in part.files.items() if not file.link)
    kept = (name for name, file in files if names.STATE.fullmatch(name) and (name, file.stamp) not in but_for)
    return Counter(map(names.series_of, kept))


def _by_its_series(
    candidate: Candidate, groups: Mapping[tuple[str, str], object], recognised: Sequence[Version], scene: Scene
) -> Candidate:
    """Decides what no layout could, by the saves before and after it."""
    version = candidate.version
    if candidate.wholeness is not Wholeness.UNKNOWN:
        return candidate
    if version.layout == "named":
        alike = (key for root, key in groups if (root, names.series_of(key)) == _series(version))
        is_followed = any(names.numbers_in(key) > names.numbers_in(version.key) for key in alike)
        is_whole = is_followed and bool(version.parts) and not _lags(version, recognised, scene)
        return replace(candidate, wholeness=Wholeness.WHOLE) if is_whole else candidate
    siblings = [each for each in recognised if _series(each) == _series(version) and each.key != version.key]
    is_folder = version.name == version.key
    is_partial = not version.parts or (is_folder and any(each.order <= version.order for each in siblings))
    return replace(candidate, wholeness=Wholeness.PARTIAL) if is_partial else candidate


def _series(version: Version) -> tuple[str, str]:
    return version.root, names.series_of(version.key)


def is_same_series(one: Version, other: Version) -> bool:
    return _series(one) == _series(other)
