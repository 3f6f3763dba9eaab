"""DeepSpeed: `TAG/` with files by rank. After a barrier, `latest` beside it gets the tag."""

from __future__ import annotations

from .base import Pieces, Wholeness

SIGN = r"[^/]*[-_](model|optim)_states\.pt"


def judge(pieces: Pieces) -> Wholeness | None:
    if not (pieces.is_folder and pieces.has(SIGN)):
        return None
    return Wholeness.WHOLE if pieces.has_pointer else Wholeness.UNKNOWN
