"""Lightning: one `.ckpt` file from rank 0, or such a folder, in which `meta.pt` or `latest` comes last."""

from __future__ import annotations

from .base import Pieces, Wholeness


def judge(pieces: Pieces) -> Wholeness | None:
    if not pieces.name.endswith(".ckpt"):
        return None
    if not pieces.is_folder:
        return Wholeness.WHOLE if all(file.is_sound for file in pieces.files.values()) else None
    is_sharded = pieces.has(r".*\.distcp|checkpoint/.*_states\.pt")
    return Wholeness.of(pieces.has(r"meta\.pt|latest")) if is_sharded else None
