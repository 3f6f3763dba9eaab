"""Holds where each attempt began against what the ranks had saved. Pure, and it asks the product nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tools.chaos.checker import Count, Finding

ONLY_WHILE_SAVING = (Count.LOST_CHECKPOINT, Count.MIXED_STEPS, Count.TORN_CHECKPOINT)
NOT_WHILE_SAVING = (Count.FALSE_SUCCESS, Count.LOST_LOG, Count.WRONG_CAUSE)
"""Ranks that save print other lines, and no playbook is asked how their attempts ended."""


@dataclass(frozen=True)
class Event:
    """A rank has `started` from a step or `refused` a checkpoint; it `began`, `halted` in or `saved` its part."""

    what: str
    gang: str
    rank: int
    world: int
    step: int
    at: float
    detail: str = ""
    """The gang whose save was loaded, or why none could be."""


@dataclass(frozen=True)
class Loss:
    """A fault, and what the next attempt may fall back to."""

    what: str
    gang: str
    at: float
    copied: int
    """The newest step whose files had all been seen on two disks."""
    takes_a_disk: bool


def whole_steps(events: Sequence[Event], gang: str) -> set[int]:
    saved = [event for event in events if (event.what, event.gang) == ("saved", gang)]
    return {one.step for one in saved if len({each.rank for each in saved if each.step == one.step}) == one.world}


def check(events: Sequence[Event], losses: Sequence[Loss], *, in_place: bool) -> list[Finding]:
    """`in_place` says that each save overwrites the one before."""
    starts = [event for event in events if event.what == "started"]
    found = {
        Count.MIXED_STEPS: _mixed(starts),
        Count.TORN_CHECKPOINT: (f"{e.gang} rank {e.rank}: {e.detail}" for e in events if e.what == "refused"),
        Count.LOST_CHECKPOINT: (text for loss in losses for text in _lost(events, starts, loss, in_place)),
    }
    return [Finding(count, text) for count, texts in found.items() for text in dict.fromkeys(texts)]


def _mixed(starts: Sequence[Event]) -> Iterator[str]:
    for gang in dict.fromkeys(start.gang for start in starts):
        loaded = sorted({(start.step, start.detail) for start in starts if start.gang == gang})
        if len(loaded) > 1:
            yield f"{gang} began from {' and '.join(f'step {step} of {source or None}' for step, source in loaded)}"


def _lost(events: Sequence[Event], starts: Sequence[Event], loss: Loss, in_place: bool) -> Iterator[str]:
    """What was copied, or trained from, is owed after any fault. With all disks left, so is what is whole on them."""
    before = [event for event in events if event.at < loss.at]
    owed = max([loss.copied, *(event.step for event in before if event.what == "started")])
    newest = max(whole_steps(before, loss.gang), default=0)
    overwritten = in_place and any((e.what, e.gang) == ("began", loss.gang) and e.step > newest for e in events)
    if not (loss.takes_a_disk or overwritten):
        owed = max(owed, newest)
    later = [start for start in starts if start.at > loss.at]
    for start in later:
        if start.gang == later[0].gang and start.step < owed:
            yield f"{loss.what}: {start.gang} began at step {start.step}, although step {owed} was whole"
