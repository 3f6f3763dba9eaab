"""Who holds the others up, once collectives have stopped. Pure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterable, Sequence

from ..protocol import TROUBLES, Sighting, Wait

LONG_HANG_SECONDS = 120.0
"""For a start-up, and for a rank that stands still in work that may take long."""
_FIRST_COLLECTIVES = 10
"""A program makes fewer than these while it sets itself up."""
_OF_TRAINING = ("all_reduce", "reduce_scatter")
_BETWEEN_TWO = ("send", "recv", "isend", "irecv", "batch_isend_irecv")
_OCCUPATIONS = {
    "importing": "is importing a module",
    "compiling": "is compiling",
    "checkpointing": "is writing or reading a checkpoint",
    "evaluating": "is evaluating",
    "pipeline": "is in its pipeline stage",
    "computing": "is running the model",
}
_LONG_WORK = ("importing", "compiling", "checkpointing", "evaluating")
_MISMATCH = "the ranks are in different collectives"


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
    all_spin = all(each.wait or _spins_long(each) for each in seen)
    waiting: list[Sighting] = []
    absent: list[Sighting] = []
    for each in seen:
        # Without the recorder, a wait inside DDP or NCCL shows only in the counts.
        is_ahead = any(count > least[group] for group, count in each.counts.items())
        is_reducing = each.in_backward and each.idle_for > each.quiet_for / 2
        is_held = (is_reducing or all_spin) and each.rank not in late
        is_blocked = each.wait or (not each.has_recorder and (is_ahead or is_held) and each.trouble in ("", "silent"))
        (waiting if is_blocked else absent).append(each)
    if not waiting:
        return None
    is_everyone = len(seen) >= max(max([each.world, *each.sizes.values()]) for each in seen) > 0
    stalled = None if absent else _with_a_stalled_gpu(seen)
    finding = stalled or (_out_of_step(seen) if is_everyone else None)
    if finding or not absent:
        return finding or (_among_the_waiting(seen) if is_everyone else None)

    def merit(each: Sighting) -> tuple[bool, ...]:
        """A rank that waits may have stopped at an earlier `.item()` than the others, or hold Python's lock."""
        return each.has_recorder or not each.spins_for, each.trouble != "silent", each.rank in late

    best = max(map(merit, absent))
    chosen = [each for each in absent if merit(each) == best]
    wait = next((each.wait for each in waiting if each.wait), Wait("a collective"))
    others = "1 rank waits" if len(waiting) == 1 else f"{len(waiting)} ranks wait"
    return Finding(f"{others} in {wait.operation}", tuple((each, why_absent(each)) for each in chosen))


def why_absent(each: Sighting) -> str:
    return TROUBLES.get(each.trouble) or _OCCUPATIONS.get(each.occupation) or "has not reached the collective"


def _spins_long(each: Sighting) -> bool:
    """NCCL lets a rank run on after a collective, until it spins in some wait for its GPU."""
    least = LONG_HANG_SECONDS if each.occupation in _LONG_WORK else each.quiet_for / 2
    return each.spins_for > least and any(each.counts.values())


def _with_a_stalled_gpu(waiting: Sequence[Sighting]) -> Finding | None:
    """A rank whose GPU has stalled still begins collectives. But its peers get past one that it does not finish."""
    stalled = {}
    for group in {group for each in waiting for group in each.finished}:
        members = [each for each in waiting if group in each.finished]
        done = sorted(each.finished[group] for each in members)
        # By the upper median, since the root of a broadcast may finish it before any other rank.
        passed = done[len(done) // 2]
        stalled.update({each.rank: each for each in members if each.finished[group] < min(passed, each.counts[group])})
    why = "has not finished a collective that its peers have finished, so its GPU or its link has stalled"
    suspects = tuple((stalled[rank], why) for rank in sorted(stalled))
    return Finding("every rank waits for its GPU", suspects) if suspects else None


def _out_of_step(seen: Sequence[Sighting]) -> Finding | None:
    """Under NCCL, ranks that have run on to the same line should have begun the same collectives on their way."""
    if not all(each.spins_for and (each.wait or not each.has_recorder) for each in seen):
        return None
    odd = {}
    for group in sorted({group for each in seen for group in each.counts}):
        members = [each for each in seen if group in each.counts]
        most = max(_classes(members, [each.counts[group] for each in members]), key=len)
        if 2 * len(most) > len(members) and len({(each.where, each.finished.get(group)) for each in members}) == 1:
            for each in members:
                more = each.counts[group] - most[0].counts[group]
                # Where nothing tells what is finished, a rank with fewer may as well be held up by its own GPU.
                if more > 0 or (more and group in each.finished):
                    why = f"has begun {'more' if more > 0 else 'fewer'} collectives than its peers at the same line"
                    odd[each.rank] = each, why
    return Finding(_MISMATCH, tuple(odd[rank] for rank in sorted(odd)), "collective_mismatch") if odd else None


def _among_the_waiting(waiting: Sequence[Sighting]) -> Finding:
    """Collectives differ if two have one number in one group, or if no group has all its members in it."""
    waits = {each.rank: each.wait or Wait("a collective") for each in waiting}
    by_place = _classes(waiting, [(waits[each.rank].group, waits[each.rank].number) for each in waiting])
    splits = [_classes(same, [waits[each.rank].operation for each in same]) for same in by_place]
    by_group = _classes(waiting, [waits[each.rank].group for each in waiting])
    is_complete = any(len(same) >= same[0].sizes.get(waits[same[0].rank].group, 0) for same in by_group)
    parties = next((split for split in splits if len(split) > 1), [] if is_complete else by_group)
    # A send meets a receive. And a rank that spins may be in a later call than the collective that holds it up.
    is_comparable = not any(
        wait.operation.startswith(_BETWEEN_TWO) or (each.spins_for and wait.number is None)
        for each, wait in zip(waiting, waits.values())
    )
    if len(parties) < 2 or not is_comparable:
        operation = waits[waiting[0].rank].operation if len(parties) < 2 else "a collective"
        summary = f"every rank waits in {operation}, so the network or a GPU holds them up"
        return Finding(summary, reason="network_stall")
    *fewer, most = sorted(parties, key=len)
    odd = [each for party in (parties if len(fewer[-1]) == len(most) else fewer) for each in party]

    def why(each: Sighting) -> str:
        own, other = waits[each.rank], waits[(fewer[-1] if each in most else most)[0].rank]
        where = " of another group" if own.group != other.group else ""
        return f"is in {own.operation}, while others are in {other.operation}{where}"

    return Finding(_MISMATCH, tuple((each, why(each)) for each in odd), "collective_mismatch")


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
