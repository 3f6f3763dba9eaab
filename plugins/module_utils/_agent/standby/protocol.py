"""What standbys tell each other. Each message is the sender's whole state, so a lost or repeated one does no harm."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Optional

from ..._job.model import Cause, Launch, Outcome, Peer
from ..._job.record import Fence
from ..._job.roster import Hello


@dataclass(frozen=True)
class Succession:
    """The one thing that the standbys decide: what follows a launch."""

    launch: Launch
    hold: float = 0
    """No rank starts until so many seconds after a node has heard of it."""
    outcome: Optional[Outcome] = None
    """Set if nothing follows. `launch` is then the one that has ended."""
    speaker: str = ""
    """The host that sends the alert about that end."""
    retries: int = 0
    """How often a faulty node has been kept, for want of another."""
    failed_starts: int = 0
    """In a row."""
    is_waiting: bool = False
    """The job has no nodes yet, and the members are all the hosts that it may get."""
    is_ours: bool = False
    """The standbys start it. False for the launch with which they were started themselves."""

    @property
    def number(self) -> int:
        return 0 if self.is_waiting else self.launch.heals + (2 if self.outcome else 1)


class Phase(IntEnum):
    """Of a node's own keeper, in one launch."""

    NONE = 0
    STARTING = 1
    RUNNING = 2
    ENDED = 3


@dataclass(frozen=True)
class Local:
    """What a node knows of its own part in a launch."""

    phase: Phase = Phase.NONE
    attempt: int = 0
    """The highest on record, of any launch."""
    settled: bool = False
    outcome: Optional[Outcome] = None
    is_final: bool = False
    """The outcome ends the job, and is none that the standbys can heal."""
    has_succeeded: bool = False
    """Its own ranks have."""
    fence: Fence = field(default_factory=Fence)
    """On the node's own clock. In a message, counted from its sending."""


@dataclass(frozen=True)
class Offer:
    """A node's check of itself for the next launch."""

    hello: Optional[Hello] = None
    link_port: int = 0
    unfit: str = ""
    is_clear: bool = True
    """No process of the job is left."""


@dataclass(frozen=True)
class Call:
    """Paxos: prepare without a value, and accept with one."""

    ballot: int
    value: Optional[Succession] = None


@dataclass(frozen=True)
class Vote:
    promised: int = 0
    accepted_in: int = 0
    value: Optional[Succession] = None


@dataclass(frozen=True)
class Go:
    """What the master's start has added to the launch. The workers may follow."""

    first_attempt: int
    public_key: str


@dataclass(frozen=True)
class Message:
    sender: Peer
    number: int
    """Of the succession that the sender knows. All below but `news` and `stop` is about its launch."""
    wants_reply: bool = False
    leads: bool = False
    is_new: bool = False
    """`heal` has added the sender, and no launch has listed it yet."""
    news: Optional[Succession] = None
    """For a receiver that is behind."""
    stop: bool = False
    is_over: bool = False
    local: Optional[Local] = None
    hold: float = 0
    """What is left of the succession's."""
    offer: Optional[Offer] = None
    was_asked: bool = False
    """The offer was made after the launch had ended."""
    vote: Optional[Vote] = None
    call: Optional[Call] = None
    go: Optional[Go] = None
    abort: Optional[Cause] = None
    """Why the launch will never have all its members."""
