"""What a job's agents tell each other. Each message is a whole state, so a lost or repeated one does no harm."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Dict, Optional, Tuple

from ..._job.model import Cause, Launch, Outcome, Peer
from ..._job.record import Fence, NodeView
from ..._job.roster import Hello


class Act(IntEnum):
    WAIT = 0
    """The job has no nodes yet. The launch's members are all the hosts that it may get."""
    START = 1
    STARTED = 2
    REQUEUE = 3
    """A sweep's run waits again. The launch is its next one, still with the old members."""
    CLOSE = 4
    """The run gets no other launch."""
    END = 5
    """Nothing follows, and the agents leave."""


@dataclass(frozen=True)
class Decree:
    """One decision of the agents. A single job's run is ''."""

    act: Act
    launch: Launch
    run: str = ""
    number: int = 0
    hold: float = 0
    """No rank of the run starts until so many seconds after a node has heard of this."""
    outcome: Optional[Outcome] = None
    speaker: str = ""
    """The host that sends the alert about that outcome."""
    failed_starts: int = 0
    """In a row."""


class Stage(IntEnum):
    NONE = 0
    STARTING = 1
    RUNNING = 2
    ENDED = 3


@dataclass(frozen=True)
class Cue:
    """What the master's start has added to a launch. With it, the workers may start."""

    first_attempt: int
    public_key: str


@dataclass(frozen=True)
class KeeperState:
    """What a node knows of its own keeper in one launch."""

    stage: Stage = Stage.NONE
    cue: Optional[Cue] = None
    """Set once the keeper is on record."""
    settled: bool = False
    attempt: int = 0
    restarts: int = 0
    ran: float = 0
    outcome: Optional[Outcome] = None
    is_final: bool = False
    """The outcome ends a job that heals itself."""
    has_succeeded: bool = False
    """Its own ranks have."""
    fence: Fence = field(default_factory=Fence)
    """On the node's own clock. On the way, it is counted from the sending."""


@dataclass(frozen=True)
class Ask:
    """The leader's request for offers."""

    run: str = ""
    launch: str = ""
    """The id of the launch that is being placed."""
    picks: Dict[str, Tuple[str, ...]] = field(default_factory=dict)
    """The GPUs that each host is to lock. A gang gets all of them, or none."""
    why: str = ""
    """What the job waits for."""
    is_aside: bool = False
    """That is something else than GPUs, so the job holds up no other."""


@dataclass(frozen=True)
class Offer:
    run: Optional[str] = None
    """The run that was asked for. None until the node has checked itself since."""
    gpus: Optional[Tuple[str, ...]] = None
    """Those that the job may have here, if they are enough."""
    unfit: str = ""
    machine: str = ""
    attempt: int = 0
    """The highest on record, of any launch."""
    is_clear: bool = True
    """No process of the job is left."""
    locked: Optional[Tuple[str, ...]] = None
    hello: Optional[Hello] = None
    """With `link_port`, set while the node has its picks locked."""
    link_port: int = 0
    needs_gpus: bool = True


@dataclass(frozen=True)
class Call:
    """Paxos: prepare without a value, and accept with one."""

    ballot: int
    value: Optional[Decree] = None


@dataclass(frozen=True)
class Vote:
    promised: int = 0
    accepted_in: int = 0
    value: Optional[Decree] = None


@dataclass(frozen=True)
class Direction:
    """What the leader wants of all agents."""

    ask: Optional[Ask] = None
    call: Optional[Call] = None
    cue: Optional[Cue] = None
    abort: Optional[Cause] = None
    """Why the launch that is being started will never have all its members."""


@dataclass(frozen=True)
class Bulletin:
    sender: Peer
    number: int
    """How many decrees the sender knows. Offer, vote and direction are about the next."""
    keepers: Dict[str, KeeperState] = field(default_factory=dict)
    offer: Optional[Offer] = None
    vote: Optional[Vote] = None
    active: Tuple[str, ...] = ()
    """The sweep's runs that have processes here, also those of earlier launches."""
    after: Dict[str, NodeView] = field(default_factory=dict)
    stopped_runs: Tuple[str, ...] = ()
    stop: bool = False
    is_over: bool = False
    gave_up: bool = False
    """The sender has found no quorum, and has sent the alert about that."""
    is_new: bool = False
    """`heal` has added the sender, and no launch has listed it yet."""
    wants_reply: bool = False
    direction: Optional[Direction] = None
    """Set by a leader."""
    news: Tuple[Decree, ...] = ()
    """For a receiver that is behind."""
