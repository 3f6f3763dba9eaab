"""A layout is a function from the files of all nodes to a `Wholeness`, or to None if they are not of its kind."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum

from ..model import File


class Wholeness(Enum):
    WHOLE = "whole"
    PARTIAL = "partial"
    UNKNOWN = "unknown"

    @classmethod
    def of(cls, is_whole: object) -> Wholeness:
        return cls.WHOLE if is_whole else cls.PARTIAL


@dataclass(frozen=True)
class Pieces:
    name: str
    """Of the folder or the main file, without what is above it."""
    is_folder: bool
    files: dict[str, File]
    """By their names inside the folder."""
    has_pointer: bool

    def has(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, name) for name in self.files)

    def has_every_rank(self, pattern: str) -> bool:
        """Whether the files with a rank's number, which the pattern captures, count up from 0 without a gap."""
        ranks = {int(found[1]) for found in (re.fullmatch(pattern, name) for name in self.files) if found}
        return ranks == set(range(len(ranks)))
