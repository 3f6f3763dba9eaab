"""Accelerate's `save_state`: each rank writes its random state after the model and the optimizer."""

from __future__ import annotations

from .base import Pieces, Wholeness

_RANDOM = r"random_states_([0-9]+)\.pkl"
SIGN = rf"{_RANDOM}|optimizer\.bin"


def judge(pieces: Pieces) -> Wholeness | None:
    if pieces.has(_RANDOM):
        return Wholeness.of(pieces.has_every_rank(_RANDOM))
    return Wholeness.UNKNOWN if "optimizer.bin" in pieces.files else None
