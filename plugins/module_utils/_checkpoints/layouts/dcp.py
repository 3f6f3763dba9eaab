"""torch's distributed checkpoint: shards from every rank, and then `.metadata`, which lists them."""

from __future__ import annotations

import posixpath

from .base import Pieces, Wholeness

SIGN = r".*\.distcp|\.metadata"


def judge(pieces: Pieces) -> Wholeness | None:
    lists_shards = any(file.needs for name, file in pieces.files.items() if name.endswith(".metadata"))
    if not (lists_shards or pieces.has(r".*\.distcp")):
        return None
    if pieces.has(r"(.*/)?__[0-9]+\.metadata"):  # saved without collectives, so no rank knows of the others
        return Wholeness.UNKNOWN
    folders = {posixpath.dirname(name) for name in pieces.files if name.endswith(".distcp")}
    return Wholeness.of(all(posixpath.join(folder, ".metadata") in pieces.files for folder in folders))
