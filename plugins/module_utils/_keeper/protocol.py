"""What keepers tell each other. Each message is a whole state, so a lost or repeated one does no harm."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Dict, Optional, Tuple

from .._checkpoints.model import Errand, Shelf
from .._job.checkpoint import CheckpointStatus
from .._job.defaults import DEFAULTS
from .._job.health import GpuEvent, Suspect
from .._job.model import Cause, NodeStatus, Outcome
from .._job.reasons import GPU_LOST
from .._job.roster import Hello, Roster
from .._job.steps import Steps

BEAT = 0.5
SLACK = 3.0
"""Added to the lease, for the beat before an outage and the redial after it."""
SHORT_GRACE = 2.0
"""The stop grace once a node is lost: no rank can finish a collective checkpoint then."""
FENCE = 5.0
"""This long after its lease has run out, a node has no rank left, even if its keeper is frozen."""
FILE_SECONDS = 10.0
"""How long a job that is ending waits for a disk to answer."""


def patience(seconds: float, lease: float) -> float:
    """A wait for a peer. A lease above the default says that nodes may be slow, so such waits grow with it."""
    return seconds * max(lease / float(DEFAULTS["job_lease"]), 1)


class Step(IntEnum):
    GATHER = 0
    """Bring up the launcher, but start no rank."""
    RUN = 1
    EXAMINE = 2
    """Save what the ranks are doing."""
    HALT = 3
    """End the ranks. Launchers stay, since one may serve ranks on other nodes that still write a checkpoint."""
    SWEEP = 4
    END = 5


class Phase(IntEnum):
    WAITING = 0
    READY = 1
    STARTING = 2
    RUNNING = 3
    DONE = 4
    """No rank is left."""
    CLEAR = 5
    """No process is left."""
    STUCK = 6
    """Some process outlasts SIGKILL."""


class Weight(IntEnum):
    """How likely a failure is the first cause."""

    COLLATERAL = 0
    """It speaks of a peer that went away."""
    LATE = 1
    """The rank had an error of its own, and was still on its way out when we ended it."""
    PRIMARY = 2
    FATAL = 3


@dataclass(frozen=True)
class Failure:
    cause: Cause
    weight: Weight
    at: float
    """On the reporting node's own clock."""

    @property
    def precedence(self) -> Tuple[int, ...]:
        """No other rank can break a GPU, and programs have many ways to say that they have lost a peer."""
        return self.weight is Weight.FATAL, self.cause.reason in (GPU_LOST, "gpu_ecc"), self.weight


@dataclass(frozen=True)
class Wait:
    operation: str
    group: str = ""
    number: Optional[int] = None
    """Of the collective within its group. Only torch's flight recorder knows the last two."""


@dataclass(frozen=True)
class Sighting:
    """What a rank's probe has shown. Times are ages, in seconds."""

    rank: int
    where: str = ""
    counts: Dict[str, int] = field(default_factory=dict)
    """The collectives that it has begun, by process group."""
    sizes: Dict[str, int] = field(default_factory=dict)
    finished: Dict[str, int] = field(default_factory=dict)
    """Those of them that its GPU has finished, for the groups where that is known."""
    world: int = 0
    """The job's number of ranks."""
    quiet_for: float = 0
    """Since a count has changed."""
    idle_for: float = 0
    """Since it has moved on or used the processor."""
    still_for: float = 0
    """Since its stack has changed."""
    spins_for: float = 0
    """How long it has used the processor inside one native call, as a wait for a GPU does."""
    wait: Optional[Wait] = None
    has_recorder: bool = False
    """Whether torch's flight recorder would show a wait."""
    in_backward: bool = False
    occupation: str = ""
    """Work that others may well wait for, such as `checkpointing`."""
    trouble: str = ""
    """A key of `TROUBLES`."""
    work: Tuple[Optional[float], ...] = ()
    """For each of the last periods, the share that it worked and did not wait. None where no collective began."""
    places: Dict[str, float] = field(default_factory=dict)
    """Where it has worked most in those periods, with the share of their time."""


TROUBLES = {
    "ended": "has ended",
    "frozen": "is frozen",
    "unheard": "is on a node that the master does not hear from",
    "silent": "does not answer, so it is in native code that holds Python's lock",
    "loader": "is stuck in its data loader",
    "io": "is stuck in I/O",
}


@dataclass(frozen=True)
class Report:
    attempt: int
    phase: Phase
    node: NodeStatus
    failure: Optional[Failure] = None
    examined: bool = False
    suspect: Optional[Cause] = None
    """What the examination found."""
    done_file: bool = False
    old_done_file: bool = False
    """It was there before the launch."""
    looks_after_output: Optional[bool] = None
    """Of the nodes that share the output folder, one does."""
    shelf: Optional[Shelf] = None
    """None for a job without checkpoints."""
    stop: bool = False
    abort: Optional[Cause] = None
    """Why the controller gave the launch up."""
    hello: Optional[Hello] = None
    """For the next attempt's roster. It comes with the phase CLEAR."""
    gpu_event: Optional[GpuEvent] = None
    """One that may explain a failure. It comes with the phase CLEAR."""
    sightings: Tuple[Sighting, ...] = ()
    paused: Tuple[Suspect, ...] = ()
    """The ranks that wait at a breakpoint."""
    steps: Optional[Steps] = None


@dataclass(frozen=True)
class Halt:
    """A signal and a grace period in place of TERM and `job_stop_grace`."""

    signal: int
    grace: float
    from_slurm: bool = False
    """Slurm has sent TERM, which may have reached the ranks too."""


@dataclass(frozen=True)
class Order:
    attempt: int
    step: Step
    settled: bool = False
    hurry: bool = False
    last: bool = False
    """The job is being ended, and no attempt follows this one."""
    previous: Optional[Outcome] = None
    """Of the attempt before this one."""
    outcome: Optional[Outcome] = None
    roster: Optional[Roster] = None
    """Left out while it equals the launch's, which keeps the orders of a large gang short."""
    halt: Optional[Halt] = None
    nodes: Tuple[NodeStatus, ...] = ()
    """Every member's last status, in the order to END alone."""
    output_shared: Optional[bool] = None
    errand: Optional[Errand] = None
    checkpoints: Optional[CheckpointStatus] = None
    """None until every node has what the attempt starts from."""
