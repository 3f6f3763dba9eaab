"""What a job's record says about its checkpoints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional, Tuple


@dataclass(frozen=True)
class Checkpoint:
    """One that is whole across all nodes."""

    path: str
    """On the first of its hosts."""
    step: Optional[int]
    time: float
    """When its last file was written."""
    hosts: Tuple[str, ...]
    """Those that have it, or a part or copy of it."""
    layout: str
    name: str = ""
    """The same on every node: the kind of folder, such as `output`, and the path below it."""


@dataclass(frozen=True)
class CheckpointStatus:
    newest: Optional[Checkpoint] = None
    resumed: Optional[Checkpoint] = None
    """The one that the attempt's ranks were given."""
    kept_bytes: int = 0
    """The space that our copies and the files that we set aside take, on all nodes together."""
    notes: Tuple[str, ...] = ()
    """Sentences for `status`, such as what was set aside."""
    setback: Optional[int] = None
    """The step at which a restart has saved, if that is before the step of the checkpoint that it was given."""
