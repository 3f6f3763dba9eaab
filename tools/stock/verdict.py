"""Judges a run by the witness's notes alone. Pure."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tools.stock.scripts import SAVE_EVERY, STEPS

RANKS = 3
FAULTS = {
    1: {"kill": 3 * SAVE_EVERY // 2},
    2: {"hold": 5 * SAVE_EVERY // 2, "cut": 3 * SAVE_EVERY},
    3: {"hold": 9 * SAVE_EVERY // 2},
}
"""By attempt, the steps at which a rank is killed, all ranks wait, or a save is cut short."""
STARTS = {1: 0, 2: SAVE_EVERY, 3: 2 * SAVE_EVERY, 4: 4 * SAVE_EVERY}
"""By attempt, the last whole checkpoint before it."""


class Note(NamedTuple):
    attempt: int
    rank: int
    step: int
    weights: str


def _of(notes: Sequence[Note], attempt: int, rank: int) -> list[Note]:
    return [note for note in notes if (note.attempt, note.rank) == (attempt, rank)]


def problems(notes: Sequence[Note], undisturbed: Sequence[Note] | None) -> Iterator[str]:
    """`undisturbed` is a run with no fault, if the final weights must equal its own."""
    for rank in range(RANKS):
        for attempt, step in STARTS.items():
            own = _of(notes, attempt, rank)
            saved = [note.weights for note in _of(notes, attempt - 1, rank) if note.step == step]
            if not own or own[0].step != step:
                yield f"attempt {attempt}, rank {rank}: began at step {own[0].step if own else None}, not {step}"
            elif step and own[0].weights not in saved:
                yield f"attempt {attempt}, rank {rank}: began with other weights than it had at step {step}"
        final = _of(notes, max(STARTS), rank)[-1:]
        if [note.step for note in final] != [STEPS]:
            yield f"rank {rank} did not end at step {STEPS}"
        elif undisturbed is not None and final[0].weights != _of(undisturbed, 1, rank)[-1].weights:
            yield f"rank {rank} ended with other weights than in the run with no fault"
