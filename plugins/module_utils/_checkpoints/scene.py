"""What a checkpoint is judged by, besides its files, and the result."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Mapping

from .layouts.base import Wholeness
from .model import Stamps, Version


class Moment(Enum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    """The job has done its work, so all that it has left is as it wanted."""
    FINISHED = "finished"
    """Every rank has exited with 0, perhaps in answer to a signal."""
    STOPPED = "stopped"
    CUT = "cut"
    """A rank or a node has failed, or nobody knows how the ranks ended."""


@dataclass(frozen=True)
class Scene:
    moment: Moment
    hosts: tuple[str, ...]
    ranks: int
    origin: str
    inherited: Stamps
    """The files that were there when these nodes began."""
    has_moved: bool
    """The job has just come to these nodes, and a node that has left may have taken files along."""
    lagging: tuple[Version, ...]
    """The last few of this attempt."""
    clocks: Mapping[str, int]
    """Each host's time when it began the survey, in milliseconds."""


@dataclass(frozen=True)
class Candidate:
    version: Version
    wholeness: Wholeness
    lags: bool = False
    """It is partial only when compared with the save before it."""
