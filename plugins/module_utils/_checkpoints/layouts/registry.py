"""The layouts, in the order in which they are asked. One that may hold another's files comes first."""

from __future__ import annotations

import posixpath
import re

from . import accelerate, dcp, deepspeed, lightning, torch_save, trainer
from .base import Pieces, Wholeness

_LAYOUTS = {
    "trainer": trainer.judge,
    "accelerate": accelerate.judge,
    "lightning": lightning.judge,
    "deepspeed": deepspeed.judge,
    "dcp": dcp.judge,
    "torch.save": torch_save.judge,
}
OF_A_FRAMEWORK = ("trainer", "accelerate", "lightning", "deepspeed", "dcp")
"""These hold all that a script needs to resume."""
SIGN = re.compile(f"{accelerate.SIGN}|{deepspeed.SIGN}|{dcp.SIGN}")
"""A file that makes its folder a checkpoint, whatever that is called."""


def recognise(pieces: Pieces) -> tuple[str, Wholeness]:
    """The layout's name is empty if none knows these files."""
    verdicts = ((name, judge(pieces)) for name, judge in _LAYOUTS.items())
    layout, wholeness = next(((name, each) for name, each in verdicts if each), ("", Wholeness.UNKNOWN))
    needed = (posixpath.join(posixpath.dirname(name), need) for name, it in pieces.files.items() for need in it.needs)
    cut = [name for name, file in pieces.files.items() if file.is_sound is False]
    is_broken = any(map(trainer.is_its_own, cut) if layout == "trainer" else cut) or not set(needed) <= set(
        pieces.files
    )
    return layout, Wholeness.PARTIAL if is_broken else wholeness
