"""Files of `torch.save`, alone or in a folder. Each is a zip, whose index comes last."""

from __future__ import annotations

from ..names import STATE, TORCH_FILE
from .base import Pieces, Wholeness


def judge(pieces: Pieces) -> Wholeness | None:
    states = [file for name, file in pieces.files.items() if STATE.fullmatch(name)]
    is_ours = any(map(TORCH_FILE.fullmatch, pieces.files)) and all(file.is_sound for file in states)
    return Wholeness.WHOLE if is_ours else None
