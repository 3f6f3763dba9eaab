"""Which ranks the others keep waiting for. Pure.

All ranks take the same time for a step, since they meet in its collectives. A slow one works for more of that time.
"""

from __future__ import annotations

from typing import Collection, Sequence

from ..protocol import Sighting

_NAMED_ABOVE, _CLEARED_BELOW = 0.12, 0.06
"""Shares of the time. A rank that is 30% slower than its peers works for 0.23 more of it."""


def find(seen: Sequence[Sighting], named: Collection[int]) -> list[tuple[Sighting, str, str]]:
    """Each with its place and the reason. A new one must stand out in every period, which a checkpoint does not."""
    periods = [[share for share in shares if share is not None] for shares in zip(*(each.work for each in seen))]
    # The lower median, so that half of the ranks may be slow, as one node of two is.
    usual = [sorted(shares)[(len(shares) - 1) // 2] if len(shares) > 1 else None for shares in periods]
    found = []
    for each in seen:
        extra = [None if own is None or peer is None else own - peer for own, peer in zip(each.work, usual)]
        known = [share for share in extra if share is not None]
        is_new = bool(known) and len(known) == len(extra) and min(known) > _NAMED_ABOVE
        if is_new or (each.rank in named and known and known[-1] > _CLEARED_BELOW):
            share = known[-1] if not is_new else sorted(known)[len(known) // 2]
            found.append((each, _place(each, seen), f"keeps the others waiting for {share:.0%} of the time"))
    return found


def _place(slow: Sighting, seen: Sequence[Sighting]) -> str:
    """Where it spends more time than the others do."""

    def excess(place: str) -> float:
        return slow.places[place] - sum(each.places.get(place, 0) for each in seen) / len(seen)

    return max(slow.places, key=excess, default=slow.where)
