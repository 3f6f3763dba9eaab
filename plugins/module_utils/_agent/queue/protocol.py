"""What the keepers of a waiting job tell each other. Each message is a whole state."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Dict, Optional, Tuple

from ..._job.model import Cause, Launch, Outcome
from ..._job.record import NodeView
from ..._job.roster import Hello


class Step(IntEnum):
    ASIDE = 0
    """Something else than GPUs holds the job back, so it holds up no other."""
    WAIT = 1
    ASK = 2
    """The job seems to fit. Every node looks again, so that the pick is made from offers of one moment."""
    HOLD = 3
    START = 4
    UNDO = 5
    """End the run that some nodes have started and another could not."""
    END = 6


@dataclass(frozen=True)
class Order:
    turn: int = 0
    """Goes up with every order. A node carries an order out once, and names its turn in the report."""
    step: Step = Step.ASIDE
    why: str = ""
    run: str = ""
    """The one that is next, or is being started. The runs of a sweep may differ in their GPUs."""
    picks: Dict[str, Tuple[str, ...]] = field(default_factory=dict)
    """The GPUs on each host that this step is for."""
    launch: Optional[Launch] = None
    outcome: Optional[Outcome] = None


@dataclass(frozen=True)
class Report:
    turn: int = -1
    offer: Optional[Tuple[str, ...]] = None
    """The GPUs that the job may have here, if they are enough."""
    is_eligible: bool = True
    """False where the node has too few GPUs, or only watches the jobs of `job_after`."""
    machine: str = ""
    active: Tuple[str, ...] = ()
    """The sweep's runs that have processes here."""
    settled: Tuple[str, ...] = ()
    """Runs that were stopped while they waited, or that an earlier launch has started."""
    after: Dict[str, NodeView] = field(default_factory=dict)
    stop: bool = False
    hello: Optional[Hello] = None
    """The answer to HOLD, if the node has the GPUs."""
    link_port: int = 0
    launch: Optional[Launch] = None
    """The answer to START."""
    problem: Optional[Cause] = None
