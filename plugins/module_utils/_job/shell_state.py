"""What `job_setup` has done to its shell besides setting variables. Only what it changed is filled in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Optional, Tuple


@dataclass(frozen=True)
class ShellState:
    limits: Tuple[Tuple[int, ...], ...] = ()
    """Each is a resource, its soft limit and its hard limit."""
    umask: Optional[int] = None
    nice: Optional[int] = None
    cpus: Tuple[int, ...] = ()
