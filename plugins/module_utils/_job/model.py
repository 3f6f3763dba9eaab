"""The words that every part shares: a job's states, the cause of a failure, and who is in a launch."""

from __future__ import annotations

import errno
import traceback
from dataclasses import dataclass, field
from enum import Enum
from typing import Dict, Optional, Sequence, Tuple

from .reasons import COLLECTIVE_TIMEOUT, PEER, REASONS, Origin
from .terminal import printable


class State(str, Enum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    LOST = "lost"
    UNREACHABLE = "unreachable"

    @property
    def active(self) -> bool:
        return self in (State.PENDING, State.RUNNING)


class Kind(str, Enum):
    """How a job came to fail."""

    EXIT = "exit"
    SIGNAL = "signal"
    STALL = "stall"
    FATAL = "fatal"
    LOST = "lost"
    START = "start"
    REFUSED = "refused"
    UNFINISHED = "unfinished"


@dataclass(frozen=True)
class Cause:
    kind: Kind
    summary: str
    host: Optional[str] = None
    rank: Optional[int] = None
    reason: Optional[str] = None
    exit_code: Optional[int] = None
    remedy: str = ""
    detail: str = ""
    origin: Origin = Origin.UNKNOWN
    """It follows from kind and reason, so a cause that an older release wrote has one too."""

    def __post_init__(self) -> None:
        known = REASONS.get(self.reason or "")
        origin = known.origin if known else Origin.PROGRAM if self.kind is Kind.FATAL else Origin.UNKNOWN
        object.__setattr__(self, "origin", origin)
        # A cause quotes programs, and Ansible prints it as it is in a play's error line.
        for name in ("summary", "remedy", "detail"):
            object.__setattr__(self, name, printable(getattr(self, name)))

    @property
    def blames_host(self) -> bool:
        """Not where another host would fail too, or where this one only waited."""
        is_victim = self.reason in (COLLECTIVE_TIMEOUT, PEER) and self.kind is not Kind.STALL
        return (
            bool(self.host)
            and self.kind not in (Kind.FATAL, Kind.UNFINISHED)
            and self.origin is not Origin.PROGRAM
            and not is_victim
        )

    def __str__(self) -> str:
        where = f"{self.host}: " if self.host else ""
        return f"{where}{self.summary.rstrip('.')}. {self.remedy}".rstrip()


class Refusal(Exception):  # noqa: N818 - an answer to the user, not a fault of ours
    """Something that the user can put right."""

    def __init__(self, summary: str, remedy: str, *, host: str | None = None, detail: str = "") -> None:
        self.cause = Cause(Kind.REFUSED, summary, host=host, remedy=remedy, detail=detail)
        super().__init__(str(self.cause))

    @staticmethod
    def of(cause: Cause) -> Refusal:
        return Refusal(cause.summary, cause.remedy, host=cause.host, detail=cause.detail)


@dataclass(frozen=True)
class Login:
    """How a launcher on the master reaches a node by ssh. Empty for engines that have no such launcher."""

    user: str = ""
    port: int = 0
    host_keys: Tuple[str, ...] = ()
    folder: str = ""
    """Where the node keeps the scripts that the launcher runs."""


@dataclass(frozen=True)
class Member:
    host: str
    address: str
    interface: str
    procs: int
    follows: str = ""
    """The launch that this host had on record when it was checked. Its claim fails if that has changed."""
    login: Login = field(default_factory=Login)
    first_address: str = ""
    """Of its interface, where that is not `address`. gloo and NCCL take only an interface, and then use this."""
    gpus: Optional[Tuple[str, ...]] = None
    """Those that were picked for `job_gpus_per_node`."""
    has_alias: bool = False
    """Whether its interface has addresses under several names, such as `eth0` and `eth0:1`."""


@dataclass(frozen=True)
class Peer:
    """Where a host's agent listens."""

    host: str
    address: str
    port: int
    token: int = 0
    """Not 0 for one that `heal` has added. It knows nothing of what an earlier one on that host has promised."""
    files_port: int = 0
    """Where it serves the output of the jobs of `job_after`."""


@dataclass(frozen=True)
class Revision:
    """Where the source stood in its git repository."""

    commit: str
    dirty: bool


@dataclass(frozen=True)
class Launch:
    """One gang, from the controller's start to a verdict. Restarts stay within a launch; a heal makes a new one."""

    id: str
    origin: str
    """The launch that the user asked for. A heal keeps it, so a stop also binds the heals that race with it."""
    owner: str
    first_attempt: int
    members: Tuple[Member, ...]
    port: int
    link_port: int
    heals: int = 0
    passed_over: Dict[str, str] = field(default_factory=dict)
    """Hosts that a heal has replaced, and why."""
    public_key: str = ""
    """Of the key with which the master logs in to the workers, if it does."""
    revision: Optional[Revision] = None
    pool: Tuple[str, ...] = ()
    """The hosts that the user named, where the members are picked from them."""
    after: Dict[str, str] = field(default_factory=dict)
    """The jobs of `job_after`, each with the origin of the launch that this one follows."""
    after_outputs: Dict[str, str] = field(default_factory=dict)
    """Their output folders, with `~` for a node's home. Empty for a sweep whose runs have no folder in common."""
    standbys: Tuple[Peer, ...] = ()
    """Of the members and the spares. Empty unless the job heals itself."""
    self_heals: int = 0
    """Those of `heals` that the standbys have made."""
    full_size: int = 0
    """The number of members that the user asked for, where a heal may change it."""
    faulty: Tuple[str, ...] = ()
    """Those of `passed_over` that stay out until the user lets them back."""
    news: str = ""
    """What the heal that made this launch has changed."""
    restarts: int = 0
    """How much of `job_max_restarts` the job had used before the attempt. A heal keeps the count."""
    ran: float = 0
    """How much of `job_time_limit` the job has used, as of this record. A heal keeps it too."""
    number: int = 0
    """Counts the user's launches of this name, from 1. A heal keeps it, and a sweep's run has the sweep's."""

    @property
    def master(self) -> Member:
        return self.members[0]

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(member.host for member in self.members)


@dataclass(frozen=True)
class Staged:
    """Where a node's ranks read the data set."""

    path: str
    local: bool
    files: int = 0
    bytes: int = 0
    """Of the files that had to be copied."""
    why: str = ""

    def __str__(self) -> str:
        if self.local:
            return f"reads its own copy {self.path} (files copied: {self.files}, bytes: {self.bytes})"
        return f"reads the shared copy {self.path}: {self.why}"


@dataclass(frozen=True)
class NodeStatus:
    host: str
    node_rank: int
    state: State = State.PENDING
    exit_code: Optional[int] = None
    log: Optional[str] = None
    ranks: Tuple[int, ...] = ()
    staged: Optional[Staged] = None


@dataclass(frozen=True)
class Outcome:
    """How an attempt ended."""

    state: State
    cause: Optional[Cause] = None
    final: bool = True
    """False when another attempt follows."""
    unconfirmed: Tuple[str, ...] = ()
    """Members whose processes nobody saw end."""
    by_master: bool = True


def refusal_for(error: OSError) -> Refusal:
    where = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Refusal(f"{where}the disk is full ({error.strerror})", "Free some space, or move job_state_dir.")
    remedy = "Check that path's permissions, or choose another with job_state_dir, job_log_dir or job_output_dir."
    return Refusal(f"{where}{error.strerror or error}", remedy, detail="" if where else traceback.format_exc())


def name_some(hosts: Sequence[str], most: int = 6) -> str:
    return ", ".join(hosts[:most]) + (f" and {len(hosts) - most} more" if len(hosts) > most else "")
