"""Who holds the others up, once collectives have stopped. Pure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterable, Sequence

from ..protocol import TROUBLES, Sighting, Wait

_FIRST_COLLECTIVES = 10
"""A program makes fewer than these while it sets itself up."""
_OF_TRAINING = ("all_reduce", "reduce_scatter")
_OCCUPATIONS = {
    "importing": "is importing a module",
    "compiling": "is compiling",
    "checkpointing": "is writing or reading a checkpoint",
    "evaluating": "is evaluating",
    "pipeline": "is in its pipeline stage",
    "computing": "is running the model",
}


@dataclass(frozen=True)
class Finding:
    summary: str
    suspects: tuple[tuple[Sighting, str], ...] = ()
    """Each with the words that follow its name."""
    reason: str | None = None


def is_starting(seen: Sequence[Sighting]) -> bool:
    def trains(each: Sighting) -> bool:
        operation = each.wait.operation if each.wait else ""
        return each.in_backward or (operation.startswith(_OF_TRAINING) and "barrier" not in operation)

    return not any(sum(each.counts.values()) >= _FIRST_COLLECTIVES or trains(each) for each in seen)


def behind(seen: Sequence[Sighting]) -> list[Sighting]:
    """The ranks that have yet to begin a collective which another has begun."""
    most = _extreme_counts(seen, 1)
    return [each for each in seen if any(count < most[group] for group, count in each.counts.items())]


def find(seen: Sequence[Sighting]) -> Finding | None:
    """None where no rank is known to wait."""
    least, late = _extreme_counts(seen, -1), {each.rank for each in behind(seen)}
    waiting: list[Sighting] = []
    absent: list[Sighting] = []
    for each in seen:
        # Without the recorder, a wait inside DDP or NCCL shows only in the counts.
        is_ahead = any(count > least[group] for group, count in each.counts.items())
        is_reducing = each.in_backward and each.rank not in late and each.idle_for > each.quiet_for / 2
        is_blocked = each.wait or (
            not each.has_recorder and (is_ahead or is_reducing) and each.trouble in ("", "silent")
        )
        (waiting if is_blocked else absent).append(each)
    if not waiting:
        return None
    if not absent:
        world = max((size for each in seen for size in each.sizes.values()), default=0)
        return _among_the_waiting(waiting) if len(seen) >= world > 0 else None
    # A rank that waits may hold Python's lock too, so one that answers is the likelier cause.
    best = max((each.trouble != "silent", each.rank in late) for each in absent)
    chosen = [each for each in absent if (each.trouble != "silent", each.rank in late) == best]
    wait = next((each.wait for each in waiting if each.wait), Wait("a collective"))
    others = "1 rank waits" if len(waiting) == 1 else f"{len(waiting)} ranks wait"
    return Finding(f"{others} in {wait.operation}", tuple((each, why_absent(each)) for each in chosen))


def why_absent(each: Sighting) -> str:
    return TROUBLES.get(each.trouble) or _OCCUPATIONS.get(each.occupation) or "has not reached the collective"


def _among_the_waiting(waiting: Sequence[Sighting]) -> Finding:
    """Collectives differ if two have one number in one group, or if no group has all its members in it."""
    waits = {each.rank: each.wait or Wait("a collective") for each in waiting}
    by_place = _classes(waiting, [(waits[each.rank].group, waits[each.rank].number) for each in waiting])
    splits = [_classes(same, [waits[each.rank].operation for each in same]) for same in by_place]
    by_group = _classes(waiting, [waits[each.rank].group for each in waiting])
    is_complete = any(len(same) >= same[0].sizes.get(waits[same[0].rank].group, 0) for same in by_group)
    parties = next((split for split in splits if len(split) > 1), [] if is_complete else by_group)
    if len(parties) < 2:
        summary = f"every rank waits in {waits[waiting[0].rank].operation}, so the network or a GPU holds them up"
        return Finding(summary, reason="network_stall")
    *fewer, most = sorted(parties, key=len)
    odd = [each for party in (parties if len(fewer[-1]) == len(most) else fewer) for each in party]

    def why(each: Sighting) -> str:
        own, other = waits[each.rank], waits[(fewer[-1] if each in most else most)[0].rank]
        where = " of another group" if own.group != other.group else ""
        return f"is in {own.operation}, while others are in {other.operation}{where}"

    return Finding(
        "the ranks are in different collectives", tuple((each, why(each)) for each in odd), "collective_mismatch"
    )


def _classes(ranks: Iterable[Sighting], keys: Iterable[object]) -> list[list[Sighting]]:
    classes: dict[object, list[Sighting]] = {}
    for each, key in zip(ranks, keys):
        classes.setdefault(key, []).append(each)
    return list(classes.values())


def _extreme_counts(seen: Sequence[Sighting], sign: int) -> dict[str, int]:
    extremes: dict[str, int] = {}
    for each in seen:
        for group, count in each.counts.items():
            extremes[group] = sign * max(sign * count, sign * extremes.get(group, count))
    return extremes
