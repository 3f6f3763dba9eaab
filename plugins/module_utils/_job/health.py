"""How a running job is doing, where its time has gone, and what its GPUs have shown."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Dict, Optional, Tuple

from .steps import Steps


class Condition(str, Enum):
    HEALTHY = "healthy"
    HUNG = "hung"
    SLOW = "slow"
    PAUSED = "paused"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Suspect:
    host: str
    rank: int
    where: str
    """Such as `load_batch (train.py:42)`."""
    why: str


@dataclass(frozen=True)
class Health:
    verdict: Condition = Condition.UNKNOWN
    summary: str = ""
    suspects: Tuple[Suspect, ...] = ()


@dataclass(frozen=True)
class Spell:
    """A time in which the job was hung or slow, in seconds since its ranks started."""

    verdict: Condition
    began: float
    ended: float
    hosts: Tuple[str, ...]
    summary: str


@dataclass(frozen=True)
class Watched:
    """What the coordinator has seen of an attempt."""

    health: Health
    spent: Dict[str, float] = field(default_factory=dict)
    """Seconds since the ranks started, by `training`, `startup`, `hangs` and `waiting`. Empty where unknown."""
    spells: Tuple[Spell, ...] = ()
    steps: Optional[Steps] = None


@dataclass(frozen=True)
class Stack:
    """That of a rank's main thread, innermost frame first."""

    host: str
    rank: int
    frames: Tuple[str, ...]


@dataclass(frozen=True)
class GpuSeries:
    """Each list has a value for each interval, or None where the driver gave none."""

    index: str
    busy_percent: Tuple[Optional[float], ...] = ()
    used_mib: Tuple[Optional[float], ...] = ()
    celsius: Tuple[Optional[float], ...] = ()
    watts: Tuple[Optional[float], ...] = ()
    throttled: Tuple[Optional[float], ...] = ()
    """The share of the samples in which heat or a hardware limit slowed it."""


@dataclass(frozen=True)
class GpuEvent:
    at: float
    """Seconds since the first sample."""
    index: str
    what: str
    reason: Optional[str] = None
    """Where it means that the node is at fault."""

    def __str__(self) -> str:
        return f"GPU {self.index} {self.what}"


@dataclass(frozen=True)
class GpuSamples:
    interval: float
    series: Tuple[GpuSeries, ...] = ()
    events: Tuple[GpuEvent, ...] = ()
