"""transformers' `Trainer`: `checkpoint-N/`, in which rank 0 writes `trainer_state.json` last."""

from __future__ import annotations

import re

from ..names import STATE
from .base import Pieces, Wholeness

_RANDOM = r"rng_state_([0-9]+)\.pth"
_BEFORE_THE_WEIGHTS = re.compile(rf"(generation_|adapter_)?config\.json|README\.md|{_RANDOM}")


def judge(pieces: Pieces) -> Wholeness | None:
    if not (pieces.is_folder and re.fullmatch(r"checkpoint-[0-9]+", pieces.name)):
        return None
    if pieces.has(r"trainer_state\.json|training_args\.bin"):
        return Wholeness.of("trainer_state.json" in pieces.files and pieces.has_every_rank(_RANDOM))
    return Wholeness.PARTIAL if all(map(_BEFORE_THE_WEIGHTS.fullmatch, pieces.files)) else None


def is_its_own(name: str) -> bool:
    """Whether `Trainer` needs the file. A callback may add others, such as an empty `done.json`."""
    return bool(STATE.fullmatch(name)) or name.endswith(("trainer_state.json", "config.json", ".index.json"))
