"""What the controller and the nodes tell each other during a launch."""

from __future__ import annotations

import signal
from dataclasses import dataclass, field
from typing import Any, Dict, Optional, Tuple

from .._job.addressing import Candidate
from .._job.folder import JobFolder
from .._job.image import Image
from .._job.model import Cause, Launch, Peer, Revision
from .._job.record import NodeView, Waiting
from .._job.roster import Hello
from .._job.settings import Settings
from .._job.source import Shipment
from .._job.successor import Regrouping

MEET_SECONDS = 30
"""How long a worker tries to reach the master's agent."""

# The controller's signals to the master's agent. They do no harm if they come late, when it has become a resident.
GIVE_UP = signal.SIGURG
"""Some node will not come."""
ALL_ASKED = signal.SIGUSR2
"""Each of the request's `others` that knows the job has joined."""
HEARD = signal.SIGWINCH
"""The controller has the decision."""


@dataclass(frozen=True)
class Heal:
    why: str
    """What is done, or why nothing is."""
    settings: Dict[str, Settings] = field(default_factory=dict)
    """For each host of the new gang, the master first, and then for each of `spares`."""
    earlier: Optional[Launch] = None
    regrouping: Optional[Regrouping] = None
    """None for a job that runs, to which the spares are only offered."""
    doubted: Tuple[str, ...] = ()
    spares: Tuple[str, ...] = ()
    """The hosts that get a standby and no rank."""


@dataclass(frozen=True)
class Request:
    """What the user asks of all nodes together."""

    launch: str
    owner: str
    hosts: Tuple[str, ...] = ()
    """The master first."""
    replace: bool = False
    replace_if_changed: bool = False
    fresh: bool = False
    stamp: str = ""
    """In the names of what the launch moves aside."""
    force: bool = False
    runs_again: bool = False
    """The job is a benchmark, which is run anew although it has succeeded."""
    same_everywhere: Tuple[str, ...] = ()
    """The variables that must not differ between hosts."""
    heal: Optional[Heal] = None
    others: Tuple[str, ...] = ()
    """Hosts outside the gang on which an earlier launch of this name may run."""
    absent: Tuple[str, ...] = ()
    """Hosts that cannot be reached, and that `job_nodes` lets the job do without."""
    queue: bool = False
    after: Tuple[str, ...] = ()
    spares: Tuple[str, ...] = ()
    """Those of `hosts` and `others` that only stand by, for a job that heals itself."""

    @property
    def origin(self) -> str:
        return self.heal.earlier.origin if self.heal and self.heal.earlier else self.launch


@dataclass(frozen=True)
class Part:
    """What the user asks of one node."""

    settings: Settings
    host: str
    is_master: bool
    force: bool = False
    check_mode: bool = False
    ssh_port: int = 0
    """The inventory's, or 0 where Ansible reaches the node in another way."""
    is_member: bool = True
    """False on one of the request's `others`, which only gives up the earlier launch."""
    revision: Optional[Revision] = None
    shipment: Shipment = field(default_factory=Shipment)
    after: Tuple[str, ...] = ()
    fresh: bool = False

    @property
    def folder(self) -> JobFolder:
        return JobFolder.locate(self.settings.name, self.host, self.settings.state_dir, self.settings.log_dir)


@dataclass(frozen=True)
class RunShare:
    """What one run of a sweep needs of a node."""

    gpus: Tuple[str, ...]
    procs: int


@dataclass(frozen=True)
class Probe:
    """What the check of one node has found."""

    view: NodeView
    settings: Settings
    problem: Optional[Cause] = None
    hello: Hello = Hello(Candidate(""))  # noqa: RUF009 - frozen
    link_port: int = 0
    agent_port: int = 0
    notes: Tuple[str, ...] = ()
    facts: Dict[str, Any] = field(default_factory=dict)
    """For the engine's check of the whole gang."""
    image: Optional[Image] = None
    engine_env: Dict[str, str] = field(default_factory=dict)
    revision: Optional[Revision] = None
    shipment: Shipment = field(default_factory=Shipment)
    used_output: str = ""
    """The output folder, if it is not empty."""
    has_cleaned_files: bool = False
    """A job of this name was cleaned, and has left files where this one would find them."""
    gpus: Tuple[str, ...] = ()
    """The UUIDs of those that the job may use."""
    shares: Dict[str, RunShare] = field(default_factory=dict)
    """For the runs of a sweep whose values choose other GPUs than those of the first."""
    busy: Optional[Cause] = None
    """Why the job could not start here now. To a job that waits, that is no problem."""
    ticket: int = 0
    """Later than that of any job which waits here."""
    after_outputs: Dict[str, str] = field(default_factory=dict)
    files_port: int = 0
    after: Dict[str, NodeView] = field(default_factory=dict)
    namesakes: Tuple[str, ...] = ()
    """Other jobs that have the name of one of the sweep's runs."""
    chains: Dict[str, Tuple[str, ...]] = field(default_factory=dict)
    """What the jobs that wait here follow."""
    next_launch: int = 1
    """The lowest number that this node has not seen a launch of that name have."""
    is_unchecked: bool = False
    """The node waits for the master's word before it runs `job_setup`."""

    def peer(self, address: str) -> Peer:
        return Peer(self.view.host, address, self.agent_port, files_port=self.files_port)


@dataclass(frozen=True)
class Clearing:
    """How a launch moves the files of earlier ones aside."""

    stamp: str
    fresh: bool
    """Without it, only the files of a cleaned job go."""
    output_dir: str = ""
    """The setting, for the nodes that the job leaves."""
    is_due: bool = False
    """This step of the launch does it. The earlier launch has ended on all nodes, and the new one has begun on none."""


@dataclass(frozen=True)
class Plan:
    launch: Launch
    starts: bool
    """False where the job already runs, or has succeeded, with these settings."""
    replace: bool = False
    doubted: Tuple[str, ...] = ()
    """Members of the earlier launch that nobody saw end."""
    notes: Tuple[str, ...] = ()
    stops: Tuple[str, ...] = ()
    """Members of the running job that this launch replaces."""
    hold: float = 0
    """The earlier launch's lease, if it has doubted members and none of the new ones has its record."""
    waiting: Optional[Waiting] = None
    """Set where the agents wait for the job's turn, and then pick its members from those of `launch`."""
    peers: Tuple[Peer, ...] = ()
    """The agents that wait, less those that the launch lists as standbys."""
    force: bool = False
    only_vacates: bool = False
    """The earlier launch has agents, which may start something at any moment. So it is first ended on all nodes."""
    clearing: Optional[Clearing] = None
    shipment: Shipment = field(default_factory=Shipment)


@dataclass(frozen=True)
class Preview:
    """What a node would run, for check mode."""

    launchers: Tuple[Tuple[str, ...], ...] = ()
    command: Tuple[str, ...] = ()
    workdir: str = ""
    env: Dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Invitation:
    """Where the workers find the master's agent."""

    master: Candidate
    port: int


@dataclass(frozen=True)
class Terms:
    """How a node takes part. It holds secrets, so it is never stored."""

    request: Request
    key: str
    secrets: Dict[str, str]
    patience: float
    """Seconds for the next node to join."""
    invitation: Optional[Invitation] = None
    """None on the master."""


@dataclass(frozen=True)
class Decision:
    """What has come of a launch: on one node, or on all."""

    plan: Optional[Plan] = None
    problem: Optional[Cause] = None
    views: Tuple[NodeView, ...] = ()
    previews: Dict[str, Preview] = field(default_factory=dict)
    stays: bool = False
    """The agent that tells this does not end with the launch."""
    set_aside: Tuple[str, ...] = ()
