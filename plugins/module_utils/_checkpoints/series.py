"""Judges a save by those before and after it, where its own files cannot tell. Pure."""

from __future__ import annotations

import posixpath
from collections import Counter
from dataclasses import replace
from typing import Collection, Sequence

from . import names
from .layouts.base import Wholeness
from .model import Stamps, Version
from .scene import Candidate, Moment, Scene

_ALIKE = 0.8


def weigh(
    candidates: Sequence[Candidate], keys: Collection[tuple[str, str]], known: Sequence[Version], scene: Scene
) -> list[Candidate]:
    """`keys` are the roots and keys of all that was found, known or not."""
    finished = [each.version for each in candidates if each.wholeness is Wholeness.WHOLE]
    weighed = [_against_the_last(each, finished, known, scene) for each in candidates]
    whole = [*known, *(each.version for each in weighed if each.wholeness is Wholeness.WHOLE)]
    partial = [each.version for each in candidates if each.wholeness is Wholeness.PARTIAL]
    results = []
    for each in weighed:
        version, wholeness = each.version, each.wholeness
        if wholeness is Wholeness.UNKNOWN:
            wholeness = _by_its_neighbours(version, keys, whole, scene)
        elif version in partial and _is_a_habit(version, partial):
            wholeness = Wholeness.UNKNOWN
        results += [replace(each, wholeness=wholeness)] if version.parts or wholeness is Wholeness.PARTIAL else []
    return results


def is_same_series(one: Version, other: Version) -> bool:
    return (one.root, names.series_of(one.key)) == (other.root, names.series_of(other.key))


def is_later(one: Version, other: Version) -> bool:
    """By the numbers in their names."""
    return names.numbers_in(one.key) > names.numbers_in(other.key)


def is_behind(version: Version, other: Version) -> bool:
    """Some scripts count their steps anew in each epoch."""
    if version.step is None or other.step is None:
        return False
    return (version.epoch or 0, version.step) < (other.epoch or 0, other.step)


def is_torn(version: Version) -> bool:
    """Of a partial one: whether it is broken in a way that no script can have meant."""
    is_cut = any(file.is_sound is False and names.STATE.fullmatch(name) for name, file in version.files)
    has_weights = any(not names.RANDOM_STATE.fullmatch(name) for name, _stamp in _states(version))
    has_marker = any(name.endswith("/trainer_state.json") for name, _file in version.files)
    return is_cut or has_marker or not has_weights or version.layout in ("dcp", "lightning")


def _against_the_last(
    candidate: Candidate, finished: Sequence[Version], known: Sequence[Version], scene: Scene
) -> Candidate:
    version = candidate.version
    if candidate.wholeness is not Wholeness.WHOLE or scene.moment is Moment.SUCCEEDED:
        return candidate
    before = _save_before(version, known, scene)
    if before and (_may_mix_nodes(version, before, scene) or _spans_two_saves(version, before, known)):
        return replace(candidate, wholeness=Wholeness.PARTIAL)
    if not (_lags(version, before, known) if before else _lacks_ranks(version, scene)):
        return candidate
    # A save that the script has gone on from was complete, and so is one like it.
    seen = [each for each in scene.lagging if each.key == version.key or all(it.key != each.key for it in finished)]
    is_usual = not scene.has_moved and any(_follows(version, each, before) for each in (*finished, *seen))
    return candidate if is_usual else Candidate(version, Wholeness.PARTIAL, lags=True)


def _save_before(version: Version, known: Sequence[Version], scene: Scene) -> Version | None:
    alike = (each for each in reversed(known) if each.ranks == version.ranks or scene.has_moved)
    own = (each for each in alike if each.origin == scene.origin or each.key == version.key)
    before = next((each for each in own if is_same_series(each, version)), None)
    is_older = before and before.key != version.key and version.time < before.time
    return None if is_older and version.stamps <= scene.inherited else before


def _may_mix_nodes(version: Version, before: Version, scene: Scene) -> bool:
    """Each node has files of a later save than the last that we saw, but perhaps not of the same one."""
    is_replaced = before.key == version.key and not _states(before) <= _states(version)
    return is_replaced and bool(version.parts[1:]) and scene.moment is Moment.CUT


def _lags(version: Version, before: Version, known: Sequence[Version]) -> bool:
    """Whether this save has yet to write a file that the one before it wrote."""
    is_edited = not (version.is_rewritten and version.origin == before.origin) and _states(before) <= _states(version)
    if is_edited or before.stamps <= version.stamps:  # the latter has only gained a file that came late
        return False
    return bool(_kinds(_renewed(before, known)) - _kinds(_states(version) - _states(before)))


def _spans_two_saves(version: Version, before: Version, known: Sequence[Version]) -> bool:
    """Files that are all new may still come from two saves, if we missed one. Then some have aged more than others."""
    old = {name: time for name, (_size, time) in _renewed(before, known)}
    new = [(name, time) for name, (_size, time) in _states(version) - _states(before) if name in old]
    ages = [time - old[name] for name, time in new]
    is_dated = all(file.step is not None for name, file in version.files if name in old)
    is_dated = is_dated or (version.layout == "dcp" and not version.parts[1:])  # by its `.metadata`, on one clock
    return bool(ages) and not is_dated and 0 < min(ages) < max(ages) * _ALIKE


def _renewed(version: Version, known: Sequence[Version]) -> Stamps:
    """Without the files that it has in common with another save, which the script writes only once."""
    others = (_states(each) for each in known if each.key == version.key and not _states(each) <= _states(version))
    return _states(version).difference(*others)


def _lacks_ranks(version: Version, scene: Scene) -> bool:
    """For a first save: whether it has a file for each of some ranks, and not of all."""
    files = (name for name, _file in version.files if names.OF_A_RANK.match(posixpath.basename(name)))
    most = max(Counter(map(names.series_of, set(files))).values(), default=scene.ranks)
    is_ours = scene.has_moved or not version.stamps <= scene.inherited
    return is_ours and version.layout != "dcp" and most < scene.ranks


def _follows(version: Version, other: Version, before: Version | None) -> bool:
    """Whether `other` came between the two, and this save has written just what that one did."""
    if not is_same_series(version, other):
        return False
    if other.key != version.key and not (is_later(version, other) and (before is None or is_later(other, before))):
        return False
    old = _states(before) if before else set()
    own, theirs = _states(version) - old, _states(other) - old
    return bool(theirs) and own.isdisjoint(theirs) and _kinds(own) == _kinds(theirs)


def _by_its_neighbours(
    version: Version, keys: Collection[tuple[str, str]], whole: Sequence[Version], scene: Scene
) -> Wholeness:
    """For what no layout knows."""
    siblings = [each for each in whole if is_same_series(each, version) and each.key != version.key]
    if not version.parts:  # an empty folder
        return Wholeness.PARTIAL if siblings else Wholeness.UNKNOWN
    if version.layout == "named":
        alike = (
            key for root, key in keys if (root, names.series_of(key)) == (version.root, names.series_of(version.key))
        )
        is_followed = any(names.numbers_in(key) > names.numbers_in(version.key) for key in alike)
        before = _save_before(version, whole, scene)
        return Wholeness.WHOLE if is_followed and not (before and _lags(version, before, ())) else Wholeness.UNKNOWN
    is_unfinished = version.name == version.key and any(each.order <= version.order for each in siblings)
    return Wholeness.PARTIAL if is_unfinished else Wholeness.UNKNOWN


def _is_a_habit(version: Version, partial: Sequence[Version]) -> bool:
    """Whether another save lacks just the same, as with a script that only borrows a framework's names."""
    others = (each for each in partial if each.key != version.key and is_same_series(each, version))
    return not is_torn(version) and any(_kinds(each.stamps) == _kinds(version.stamps) for each in others)


def _states(version: Version) -> Stamps:
    return {(name, file.stamp) for name, file in version.files if names.STATE.fullmatch(name) and not file.link}


def _kinds(stamps: Stamps) -> Counter[str]:
    return Counter(names.series_of(name) for name, _stamp in stamps)
