"""What a node keeps about an attempt, and what it tells the controller."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field, replace
from typing import Any, Dict, Iterable, Optional, Tuple

from .checkpoint import Checkpoint, CheckpointStatus
from .codec import FormatError, decode, encode
from .health import Watched
from .model import Cause, Launch, NodeStatus, Outcome, Refusal, State
from .settings import Settings
from .steps import Steps

FORMAT = 1


@dataclass(frozen=True)
class ProcessId:
    pid: int
    started: int
    """In clock ticks since boot: it tells this process from a later one with the same pid."""


@dataclass(frozen=True)
class Machine:
    name: str
    boot: str


@dataclass(frozen=True)
class Invocation:
    """What an attempt has started on a node, word for word."""

    launchers: Tuple[Tuple[str, ...], ...] = ()
    rank: Tuple[str, ...] = ()
    workdir: str = ""


@dataclass(frozen=True)
class Placement:
    """What has become of a job that waited, or of one run of a sweep. It is a line of the journal."""

    run: str
    attempt: int
    hosts: Tuple[str, ...] = ()
    is_over: bool = False
    """Those hosts have answered the order to start it."""
    outcome: Optional[Outcome] = None
    """Where it has not started, or has been cleaned."""
    is_cleaned: bool = False

    @classmethod
    def cleaned(cls, record: Record, attempt: int) -> Placement:
        """Keeps how a run has ended, so that a clean never changes its sweep's state."""
        verdict = record.verdict if record.verdict and record.verdict.by_master else None
        return cls(record.settings.run, attempt, outcome=verdict, is_cleaned=True)


@dataclass(frozen=True)
class Waiting:
    """The part of a record that only a waiting agent has."""

    ticket: int = 0
    attempts: Dict[str, int] = field(default_factory=dict)
    """The runs to start, each with its attempt's number. A single job's run is ''."""
    is_patient: bool = True
    """False without `job_queue`, where the keeper only picks the GPUs."""
    why: str = ""
    """What it waits for. Empty until that is known."""
    placement: Optional[Placement] = None
    obstacles: Tuple[str, ...] = ()
    """The processes and faults that keep it from this node's GPUs, in words."""


@dataclass(frozen=True)
class Fence:
    """By when an ended launch has no rank left, also on a node that cannot be asked. On one node's clock."""

    everywhere: float = 0
    sooner: Dict[str, float] = field(default_factory=dict)
    """For the hosts whose keeper has closed its connection, and so does not run out its lease."""

    def of(self, hosts: Iterable[str]) -> float:
        return max((min(self.everywhere, self.sooner.get(host, math.inf)) for host in hosts), default=0)

    def shifted(self, seconds: float) -> Fence:
        return Fence(self.everywhere + seconds, {host: at + seconds for host, at in self.sooner.items()})


@dataclass(frozen=True)
class Record:
    format: int
    attempt: int
    launch: Launch
    settings: Settings
    machine: Machine
    node: NodeStatus
    created_at: float
    state: State = State.PENDING
    """The job's state, as far as this node knows it."""
    settled: bool = False
    """Every rank of the gang has started, and none has failed."""
    outcome: Optional[Outcome] = None
    nodes: Tuple[NodeStatus, ...] = ()
    """Every member, in the master's records and in a worker's last one."""
    keeper: Optional[ProcessId] = None
    guardian: Optional[ProcessId] = None
    command: Tuple[str, ...] = ()
    output_dir: str = ""
    output_shared: Optional[bool] = None
    started_at: Optional[float] = None
    ended_at: Optional[float] = None
    ended_uptime: Optional[float] = None
    extra: Dict[str, Any] = field(default_factory=dict)
    """The engine's own result keys."""
    versions: Dict[str, str] = field(default_factory=dict)
    invocation: Invocation = Invocation()
    watched: Optional[Watched] = None
    """In the master's records, and in a worker's once the attempt has ended."""
    earlier: Optional[Earlier] = None
    lost_at: Optional[float] = None
    """When this node last heard from the one whose loss has ended the attempt."""
    waiting: Optional[Waiting] = None
    """Set until the job has nodes. The launch's members are then all the hosts that it may get."""
    fence: Optional[Fence] = None
    """In a gang's last record, as uptimes."""
    held_until: float = 0
    """The uptime until which ranks of an earlier launch may have run elsewhere."""
    checkpoints: CheckpointStatus = field(default_factory=CheckpointStatus)

    @property
    def is_whole(self) -> bool:
        """This is the job's only record, and speaks for all nodes. Its host has none of the job's processes."""
        return self.settings.backend != "ssh"

    @property
    def is_first(self) -> bool:
        """The user has started this attempt, and no restart or heal."""
        return self.attempt == self.launch.first_attempt and not (self.launch.heals or self.launch.self_heals)

    @property
    def logged_nodes(self) -> tuple[NodeStatus, ...]:
        """The nodes whose logs this record's host can read."""
        return self.nodes if self.is_whole else (self.node,)

    @property
    def verdict(self) -> Outcome | None:
        """The outcome, unless another attempt follows."""
        return self.outcome if self.outcome and self.outcome.final else None

    @property
    def is_under_way(self) -> bool:
        """A launch has nothing more to wait for: the ranks have started, or it is known that the job must wait."""
        return self.settled or bool(self.waiting and (self.waiting.why or self.settings.runs))

    def ended(self, outcome: Outcome, at: float | None) -> Record:
        """Nodes that had no last word share the job's end."""
        left = State.LOST if outcome.state is State.LOST else State.STOPPED
        nodes = tuple(replace(node, state=left) if node.state.active else node for node in self.nodes)
        node = nodes[0] if nodes else self.node
        return replace(self, state=outcome.state, outcome=outcome, node=node, nodes=nodes, settled=False, ended_at=at)

    def dumps(self) -> str:
        return json.dumps(encode(self), indent=1)

    @classmethod
    def loads(cls, text: bytes) -> Record:
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"not JSON: {error}") from None
        version = data.get("format") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise Refusal(
                f"the job's record has format {version}, and this release reads up to {FORMAT}",
                "Upgrade muster.train on the controller.",
            )
        record = decode(cls, data)
        if record.node.host not in record.launch.hosts:
            raise FormatError("the node is not among the members")
        # Release 0.2.0 gave such folds and sweeps the folder that holds all jobs' output.
        chosen = record.settings.output_dir
        is_by_name = "@{MUSTER_JOB}" in chosen or (record.settings.workload == "folds" and not chosen)
        return replace(record, output_dir="") if record.settings.runs and is_by_name else record


@dataclass(frozen=True)
class Awaited:
    """The launch that somebody waits for, with its restarts and heals. Empty for whichever has the job's name."""

    origin: str = ""
    attempt: int = 0

    @classmethod
    def of(cls, record: Record | None) -> Awaited:
        """Launching a sweep again adds to it, so only the launch itself waits for its own part of that."""
        return cls(record.launch.origin, record.attempt) if record and not record.settings.runs else cls()

    def is_replaced_by(self, record: Record | None) -> bool:
        """A node that the launch has not used may still have an earlier one on record."""
        return bool(self.origin and record and record.launch.origin != self.origin and record.attempt > self.attempt)


@dataclass(frozen=True)
class PastAttempt:
    attempt: int
    state: State
    cause: Optional[Cause] = None
    started_at: Optional[float] = None
    ended_at: Optional[float] = None
    origin: str = ""
    by_master: bool = True
    created_at: Optional[float] = None
    spent: Dict[str, float] = field(default_factory=dict)
    heals: int = 0
    steps: Optional[Steps] = None
    resumed: Optional[Checkpoint] = None
    """The checkpoint that its ranks were given."""
    launch_number: int = 0

    @property
    def span(self) -> tuple[int | None, int | None]:
        """The first and the last step, where the logs show them."""
        return (self.steps.first, self.steps.last) if self.steps and self.steps.rises else (None, None)

    @property
    def authority(self) -> tuple[float, ...]:
        """The master's verdict counts most. Without one, a member that saw the end beats one that only lost contact."""
        saw_end = self.state is not State.LOST, self.cause is not None
        return self.heals, self.by_master, bool(self.spent), *saw_end, sum(self.spent.values())

    @classmethod
    def of(cls, record: Record) -> PastAttempt:
        outcome = record.outcome or Outcome(State.LOST, by_master=False)
        return cls(
            record.attempt,
            outcome.state,
            outcome.cause and replace(outcome.cause, detail=""),
            record.started_at,
            record.ended_at,
            record.launch.origin,
            outcome.by_master,
            record.created_at,
            record.watched.spent if record.watched else {},
            record.launch.heals,
            record.watched.steps if record.watched else None,
            record.checkpoints.resumed and replace(record.checkpoints.resumed, hosts=()),
            record.launch.number,
        )


@dataclass(frozen=True)
class Earlier:
    """The attempts since the user's launch that came before a record's own, whichever nodes ran them."""

    attempts: Tuple[PastAttempt, ...] = ()
    older: Optional[PastAttempt] = None
    """Those before the latest few, summed up as one."""
    began_at: Optional[float] = None
    """When the first ranks started, on this node's clock."""
    is_whole: bool = True
    """False if the figures of an attempt were lost with its nodes."""

    @property
    def all(self) -> tuple[PastAttempt, ...]:
        return (self.older, *self.attempts) if self.older else self.attempts


@dataclass(frozen=True)
class Progress:
    """What the end of the logs says."""

    step: Optional[int] = None
    loss: Optional[float] = None
    non_finite: Tuple[str, ...] = ()
    """Which of `loss`, `eval_loss` and `grad_norm` have been NaN or infinite."""
    silent_for: Optional[float] = None
    """Seconds since the last output, while the job runs."""
    eval_loss: Optional[float] = None


@dataclass(frozen=True)
class RunView:
    """A NodeView of a sweep's run, cut down so that a thousand fit in one answer."""

    record: Record
    alive: bool = False
    stopped: bool = False
    progress: Optional[Progress] = None
    outdated: Tuple[str, ...] = ()
    """The variables in which the run differs from the sweep's latest launch."""


@dataclass(frozen=True)
class Standing:
    """Where a waiting job stands on one node."""

    place: int
    holders: Tuple[str, ...] = ()
    """The jobs that hold GPUs which it could use."""
    obstacles: Tuple[str, ...] = ()
    """As in `Waiting`."""


@dataclass(frozen=True)
class StandbyRecord:
    """What the agent of a job that heals itself keeps on its node."""

    launch: Launch
    """The newest that it knows."""
    machine: Machine
    process: Optional[ProcessId]
    key_file: int
    """The number of its open file that holds the link's key, in memory."""
    accepted: Optional[Launch] = None
    """A successor that it has voted for. It may have been chosen without this node hearing of it."""
    unfit: str = ""
    """Why the node could not run the job now."""
    outcome: Optional[Outcome] = None
    """Where the standbys have given the job up."""
    alive: bool = False
    """Set by the reader."""


@dataclass(frozen=True)
class NodeView:
    """One host's answer about one job."""

    host: str
    unreachable: str = ""
    attempt: int = 0
    record: Optional[Record] = None
    damage: str = ""
    """Why the latest record cannot be read."""
    alive: bool = False
    """The keeper or its guardian is there."""
    strays: bool = False
    """Both are gone, but other processes of the job are not."""
    stopped: bool = False
    """A stop is on record."""
    stops: Tuple[str, ...] = ()
    """The launches that have been stopped, where the node may have no record of them."""
    clock: float = field(default=0, compare=False)
    """The node's time of day. Only this may be compared with the times in its records."""
    history: Tuple[PastAttempt, ...] = ()
    progress: Optional[Progress] = None
    login: Tuple[str, ...] = ()
    """The ssh command that reaches the host; the controller fills it in."""
    is_queued: bool = False
    """A keeper is there that waits for the job, or for runs of the sweep."""
    standing: Optional[Standing] = None
    runs: Dict[str, RunView] = field(default_factory=dict)
    """Of a sweep: those that have been started on this host."""
    placements: Dict[str, Placement] = field(default_factory=dict)
    standby: Optional[StandbyRecord] = None
    written: Tuple[str, ...] = ()
    """The first few paths that the job has written into its snapshot."""

    @property
    def stands_by(self) -> bool:
        return self.standby is not None and self.standby.alive

    @property
    def is_kept(self) -> bool:
        """Some keeper of the job is there, if only a standby."""
        return self.alive or self.stands_by

    @property
    def is_running(self) -> bool:
        return self.alive and self.record is not None and (bool(self.runs) or not self.record.verdict)


def require_owner(record: Record, owner: str | None) -> None:
    require_owned(record.launch, owner, record.settings.name, record.node.host)


def require_owned(launch: Launch, owner: str | None, name: str, host: str) -> None:
    """People who share an account on the nodes must not end each other's jobs by reusing a name."""
    if owner is not None and launch.owner != owner:
        raise Refusal(
            f"the job {name} belongs to {launch.owner}, not to {owner}",
            "Choose another job_name, or set job_force=true if you mean that job.",
            host=host,
        )
