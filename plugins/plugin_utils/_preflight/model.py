"""What preflight's steps hand to each other, and what they find."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from ...module_utils._job.model import Cause, Member
from ...module_utils._operations.preflight.all_reduce import Running, Timings
from ...module_utils._operations.preflight.inspect_node import Inspection
from ...module_utils._operations.preflight.reach import Peer, Reached


class Check(StrEnum):
    """The rows of the table, in its order."""

    SSH = "ssh"
    SETUP = "setup"
    COMMAND = "command"
    PYTHON = "python"
    TORCH = "torch"
    CUDA = "cuda"
    DRIVER = "driver"
    NCCL = "nccl"
    MPI = "mpi"
    GPUS = "gpus"
    GPUS_IN_USE = "gpus_in_use"
    RDMA = "rdma"
    PEER_MEMORY = "peer_memory"
    LOCKED_MEMORY = "locked_memory"
    OPEN_FILES = "open_files"
    SHARED_MEMORY = "shared_memory"
    DISK = "disk"
    CLOCK = "clock"
    NETWORK = "network"
    CONNECTIONS = "connections"
    ALL_REDUCE = "all_reduce"

    @property
    def label(self) -> str:
        return self.value.upper() if self in _INITIALS else _LABELS.get(self, self.value.replace("_", " "))


_INITIALS = (Check.SSH, Check.CUDA, Check.NCCL, Check.MPI, Check.RDMA)
_LABELS = {
    Check.PYTHON: "Python",
    Check.GPUS: "GPUs",
    Check.GPUS_IN_USE: "GPUs in use",
    Check.SHARED_MEMORY: "shared memory free",
    Check.DISK: "disk free",
    Check.CLOCK: "clock skew",
    Check.ALL_REDUCE: "all-reduce",
}


class Severity(StrEnum):
    PROBLEM = "problem"
    WARNING = "warning"


@dataclass(frozen=True)
class Finding:
    hosts: tuple[str, ...]
    check: Check
    summary: str
    remedy: str
    severity: Severity = Severity.PROBLEM


@dataclass(frozen=True)
class Group:
    """Nodes that run an all-reduce together. The first holds the store."""

    round: int
    hosts: tuple[str, ...]
    port: int = 0


@dataclass(frozen=True)
class AllReducePlan:
    """The all-reduce, for all nodes."""

    backend: str
    megabytes: int
    round_seconds: float
    groups: tuple[Group, ...]


@dataclass(frozen=True)
class Layout:
    """The job's network, and who takes part in which test."""

    members: dict[str, Member] = field(default_factory=dict)
    peers: tuple[Peer, ...] = ()
    problems: tuple[Cause, ...] = ()
    all_reduce: AllReducePlan | None = None


@dataclass(frozen=True)
class Notes:
    """What the steps have found on one host."""

    inspection: Inspection | None = None
    reached: Reached | None = None
    listened: bool | None = None
    """Whether the echo server lasted until it was dismissed."""
    running: Running | None = None
    timings: Timings | None = None
