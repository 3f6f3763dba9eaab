"""From what each node has found to whether a checkpoint is whole across all of them. Pure."""

from __future__ import annotations

import hashlib
import posixpath
from typing import Mapping, Sequence

from . import names, series
from .layouts.base import Pieces, Wholeness
from .layouts.registry import OF_A_FRAMEWORK, recognise
from .model import File, Found, Part, Version
from .scene import Candidate, Moment, Scene

_SURVEY_SPREAD = 10_000
"""The nodes may begin one survey so many milliseconds apart."""


def assess(found: Mapping[str, Sequence[Found]], known: Sequence[Version], scene: Scene) -> list[Candidate]:
    """All that differs from the known versions, which are in the order of their age. `found` is by host."""
    groups: dict[tuple[str, str], dict[str, Found]] = {}
    for host in scene.hosts:
        for each in found.get(host, ()):
            groups.setdefault((each.root, each.key), {})[host] = each
    judged = (_judge(group, known, scene) for group in groups.values())
    return series.weigh([each for each in judged if each], groups, known, scene)


def _judge(group: Mapping[str, Found], known: Sequence[Version], scene: Scene) -> Candidate | None:
    first = next(iter(group.values()))
    earlier = [version for version in known if (version.root, version.key) == (first.root, first.key)]
    stamps = {stamp for each in group.values() for stamp in each.stamps}
    if stamps and any(stamps <= version.stamps for version in earlier):
        return None
    parts = _parts(group, earlier, scene)
    pointers = {name for each in group.values() for name in each.pointers}
    files = {name: file for part in reversed(parts) for name, file in part.files.items() if name not in pointers}
    name = first.key if first.is_folder else _main_of(first.key, files)
    base = first.key if first.is_folder else posixpath.dirname(first.key)
    inside = {each[len(base) :].lstrip("/"): file for each, file in files.items()}
    layout, wholeness = recognise(Pieces(posixpath.basename(name), first.is_folder, inside, bool(pointers)))
    times = _times(files)
    old = dict(stamp for version in earlier for stamp in version.stamps if stamp[0] not in pointers)
    is_replaced = any(names.STATE.fullmatch(each) and old.get(each, it.stamp) != it.stamp for each, it in files.items())
    is_rewritten = is_replaced or any(each.is_rewritten for each in earlier) or not names.is_numbered(name)
    identity = (first.root, first.key, [sorted((each, it.stamp) for each, it in part.files.items()) for part in parts])
    version = Version(
        id=hashlib.sha256(ascii(identity).encode()).hexdigest()[:16],
        root=first.root,
        key=first.key,
        name=name,
        layout=layout or "named" * first.is_named,
        step=_first(names.step_in(name), *(file.step for each, file in inside.items() if "config" not in each)),
        epoch=_first(names.epoch_in(name), *(file.epoch for file in inside.values())),
        time=times[-1],
        # A file that is added later, such as merged weights, does not make an old checkpoint the newest.
        order=times[-1 if is_rewritten else (len(times) - 1) // 2],
        origin=scene.origin,
        ranks=scene.ranks,
        parts=parts,
        has_state=layout in OF_A_FRAMEWORK or any(file.has_state for file in files.values()),
        has_optimizer=(layout in OF_A_FRAMEWORK and first.is_folder)
        or any(file.has_optimizer for file in files.values()),
        is_rewritten=is_rewritten,
    )
    if wholeness is Wholeness.UNKNOWN and not layout and first.is_named and files:
        wholeness = _of_any_format(group, earlier, scene)
    # What the user has copied in has its times in any order.
    is_ours = bool(earlier) or scene.has_moved or not version.stamps <= scene.inherited
    is_mixed = _mixes_steps(version) or (is_ours and is_rewritten and _outdates_its_list(version, scene))
    return Candidate(version, Wholeness.PARTIAL if is_mixed else wholeness)


def _times(files: Mapping[str, File]) -> list[int]:
    states = [file for name, file in files.items() if names.STATE.fullmatch(name)]
    return sorted(file.time for file in states or files.values()) or [0]


def _first(*numbers: int | None) -> int | None:
    return next((number for number in numbers if number is not None), None)


def _parts(group: Mapping[str, Found], earlier: Sequence[Version], scene: Scene) -> tuple[Part, ...]:
    """Without the files that another node has written anew."""
    files = {host: {**each.files, **each.pointers} for host, each in group.items()}
    old = {stamp for version in earlier for stamp in version.stamps}
    renewed = {name for each in files.values() for name, file in each.items() if (name, file.stamp) not in old}
    current = {
        host: {name: it for name, it in each.items() if name not in renewed or (name, it.stamp) not in old}
        for host, each in files.items()
    }
    if not any(version.parts[1:] for version in earlier):  # else each node's file may be a shard of its own
        highest: dict[str, int] = {}
        for name, file in (pair for each in current.values() for pair in each.items()):
            highest[name] = max(highest.get(name, 0), file.step or 0)
        current = {
            host: {name: it for name, it in each.items() if it.step is None or it.step >= highest[name]}
            for host, each in current.items()
        }
    return tuple(Part(host, scene.hosts.index(host), each) for host, each in current.items() if each)


def _main_of(key: str, files: Mapping[str, File]) -> str:
    """`step-5/model.pt` and `step-5/optimizer.pt` are known by their folder, and other files by the model's."""
    if key.endswith("/*") and len(files) > 1:
        return posixpath.dirname(key)
    return min(
        files, key=lambda name: ("model" not in posixpath.basename(name), names.numbers_in(name), name), default=key
    )


def _of_any_format(group: Mapping[str, Found], earlier: Sequence[Version], scene: Scene) -> Wholeness:
    """For what only `job_checkpoints` calls a checkpoint. A file that is left alone by living ranks is written."""
    files = [file for each in group.values() for file in each.files.values()]
    is_one_sound_file = len(files) == 1 and files[0].is_sound and not any(each.is_folder for each in group.values())
    is_settled = scene.moment is Moment.RUNNING and all(each.is_settled for each in group.values())
    if is_one_sound_file or is_settled or scene.moment in (Moment.FINISHED, Moment.SUCCEEDED):
        return Wholeness.WHOLE
    return Wholeness.PARTIAL if any(version.origin == scene.origin for version in earlier) else Wholeness.UNKNOWN


def _mixes_steps(version: Version) -> bool:
    """Whether the ranks' files name different steps."""
    steps: dict[str, set[tuple[int | None, int | None]]] = {}
    for name, file in version.files:
        steps.setdefault(names.without_rank(name), set()).update({(file.epoch, file.step)} - {(None, None)})
    return any(len(each) > 1 for each in steps.values())


def _outdates_its_list(version: Version, scene: Scene) -> bool:
    """Whether a shard is newer than the `.metadata` that should have followed it, by each node's own clock."""
    lists = (
        (part, name, file) for part in version.parts for name, file in part.files.items() if name.endswith(".metadata")
    )
    for writer, name, file in lists:
        shards = [posixpath.join(posixpath.dirname(name), need) for need in file.needs]
        for part in version.parts:
            ahead = 0 if part is writer else scene.clocks[part.host] - scene.clocks[writer.host] + _SURVEY_SPREAD
            if any(part.files[each].time > file.time + ahead for each in shards if each in part.files):
                return True
    return False
