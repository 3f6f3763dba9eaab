"""A simulated host: its clock, its GPUs, and each job's folder under a real agent."""

from collections.abc import Sequence
from dataclasses import replace

from ansible_collections.muster.train.plugins.module_utils._agent.model import Plan, RunShare
from ansible_collections.muster.train.plugins.module_utils._agent.placement.agent import Agent
from ansible_collections.muster.train.plugins.module_utils._agent.placement.offering import Checkup
from ansible_collections.muster.train.plugins.module_utils._agent.placement.protocol import (
    Ask,
    Decree,
    KeeperState,
    Stage,
)
from ansible_collections.muster.train.plugins.module_utils._agent.placement.share import ended, running
from ansible_collections.muster.train.plugins.module_utils._job import notices, sweep, waiting
from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address, Candidate
from ansible_collections.muster.train.plugins.module_utils._job.model import (
    Cause,
    Kind,
    Launch,
    NodeStatus,
    Outcome,
    Peer,
)
from ansible_collections.muster.train.plugins.module_utils._job.notices import Notice
from ansible_collections.muster.train.plugins.module_utils._job.record import (
    FORMAT,
    Machine,
    NodeView,
    Placement,
    ProcessId,
    Record,
    RunView,
    StandbyRecord,
)
from ansible_collections.muster.train.plugins.module_utils._job.roster import Hello
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._node.gpus import Gpu
from tools.chaos.simulation.keeper import Keeper
from tools.chaos.simulation.network import Network

DRIFT = 0.005
GPUS = ("0", "1")
_DEVICES = {gpu: Gpu(gpu, gpu) for gpu in GPUS}
_STARTING = KeeperState(Stage.STARTING)


class Host:
    def __init__(self, number: int, network: Network) -> None:
        self.name, self.network, self._boots, self._ports = f"10.0.0.{number}", network, 0, 0
        self.addresses = Candidate(
            self.name, (Address("eth0", self.name, 24), Address("lo", "127.0.0.1", 8)), self.name
        )
        self.folders: dict[str, Folder] = {}
        self.posted: dict[object, Notice] = {}
        self.has_ecc_fault = self.has_broken_driver = self.jumped_the_line = False
        self.boot()

    def boot(self) -> None:
        self._boots += 1
        self.machine = Machine(self.name, f"{self.name}/{self._boots}")
        self._offset, self._rate = self.network.dice.uniform(100, 1e4), 1 + self.network.dice.uniform(-DRIFT, DRIFT)
        self.network.dark.discard(self.name)

    def now(self) -> float:
        return self._offset + self.network.now * self._rate

    def port(self) -> int:
        self._ports += 1
        return self._ports

    def folder(self, name: str) -> "Folder":
        return self.folders.get(name) or self.folders.setdefault(name, Folder(self))

    def lock(self, holder: object, launch: str, gpus: Sequence[str]) -> bool:
        """As the kernel does, it refuses a GPU that another holds."""
        if any(gpu in each.holds for key, each in self.posted.items() if key is not holder for gpu in gpus):
            return False
        self.posted[holder] = Notice(notices.tag_of(launch), holds=tuple(gpus))
        return True

    def kill_all(self) -> None:
        for folder in self.folders.values():
            folder.kill_agent()
            for start in list(folder.starts):
                start.kill()


class Start:
    """One keeper, from the lock on its GPUs to its end."""

    def __init__(self, folder: "Folder", run: str, launch: Launch) -> None:
        self._folder, self._host, self.run, self.launch = folder, folder.host, run, launch
        self.keeper: Keeper | None = None
        self._record: Record | None = None
        self._due: tuple[float, float] | None = None
        self._problem: Cause | None = None
        self._running: KeeperState | None = None
        folder.starts.append(self)

    def start(self, launch: Launch, hold_until: float) -> None:
        dice = self._host.network.dice
        self.launch, self._due = (
            launch,
            (self._host.network.now + (dice.random() < 0.2) * dice.uniform(0, 3), hold_until),
        )

    def finish_start(self) -> bool:
        folder, host, launch = self._folder, self._host, self.launch
        if self._due is None or host.network.now < self._due[0]:
            return False
        hold_until, self._due, earlier = self._due[1], None, folder.latest(self.run)
        member = launch.members[launch.hosts.index(host.name)]
        is_overtaken = bool(launch.heals) and member.follows != (earlier.launch.id if earlier else "")
        if launch.origin in folder.stops or is_overtaken or not host.lock(self, launch.id, member.gpus or GPUS):
            self._problem = Cause(Kind.REFUSED, "the node is stopped, or taken", host.name)
            self.kill()
        else:
            self.run_keeper(hold_until)
        return True

    def run_keeper(self, hold_until: float) -> None:
        settings = sweep.settings_of(self._folder.settings, self.run) if self.run else self._folder.settings
        self.keeper = Keeper(self._host, settings, self.launch, hold_until)
        self._record = self._folder.records[self.run] = self.keeper.record

    def turn(self) -> None:
        if keeper := self.keeper:
            if not keeper.is_frozen:
                self._host.network.deliver_streams(keeper)
            keeper.turn()
            if keeper.record is not self._record:
                self._record, self._running = keeper.record, None
                self._folder.records[self.run] = keeper.record
            if keeper.has_ended:
                self.kill()

    def kill(self) -> None:
        if self.keeper:
            self._host.network.close_all(self.keeper)
        self.keeper = self._due = None
        self._host.posted.pop(self, None)
        self._folder.starts = [each for each in self._folder.starts if each is not self]

    def look(self) -> KeeperState:
        if self.keeper:
            self._running = self._running or running(self.keeper.record)
            return self._running
        return (
            _STARTING
            if self._due
            else ended(self._record, self._problem, self._folder.settings.lease, self._host.now())
        )

    def end(self, cause: Cause | None) -> None:
        if self.keeper:
            self.keeper.abort, self.keeper.stop = self.keeper.abort or cause, self.keeper.stop or cause is None
        else:
            self._problem = Cause(Kind.REFUSED, "the start was called off", self._host.name)
            self.kill()


class Folder:
    """One job on one host. It is the node and the books of that job's agent."""

    settings: Settings

    def __init__(self, host: Host) -> None:
        self.host, self.port, self.group = host, 0, ""
        self.agent: Agent | None = None
        self.starts: list[Start] = []
        self.records: dict[str, Record] = {}
        self.queued: Record | None = None
        self.lines: dict[str, Placement] = {}
        self.standby: StandbyRecord | None = None
        self.stops: set[str] = set()
        self.stopped_runs: set[str] = set()
        self.alerts: list[Decree] = []

    def settle(self, me: Peer, plan: Plan, group: str) -> Agent:
        launch, host = plan.launch, self.host
        self.port, self.group, self._origin, self.stopped_runs = me.port, group, launch.origin, set()
        self._waits = plan.waiting is not None and host.name in launch.hosts
        if self._waits:
            node = NodeStatus(host.name, launch.hosts.index(host.name))
            blank = Record(FORMAT, launch.first_attempt, launch, self.settings, host.machine, node, host.network.now)
            self.queued = replace(blank, keeper=ProcessId(1, 1), waiting=plan.waiting)
        self.standby = StandbyRecord(launch, host.machine, None, 0) if launch.standbys else self.standby
        self.agent = Agent(self, self, me, plan, self.settings, host.now())
        return self.agent

    def kill_agent(self) -> None:
        self.agent = None
        self.host.posted.pop(self, None)
        self.unlock()
        for start in [each for each in self.starts if each.look().stage is Stage.ENDED]:  # it was yet to begin
            start.kill()

    def latest(self, run: str = "") -> Record | None:
        own, queued = self.records.get(run), self.queued
        if queued and (run or not queued.settings.runs):
            queued = waiting.record_of(queued, run, self.lines.get(run))
        return queued if queued and queued.attempt > (own.attempt if own else 0) else own

    def view(self) -> NodeView:
        record, kept = self.latest(), {each.run for each in self.starts if each.keeper}
        is_queued = bool(record and record.waiting and record.keeper and self.agent and self._waits)
        runs = {
            run: RunView(it, run in kept, it.launch.origin in self.stops) for run, it in self.records.items() if run
        }
        return NodeView(
            self.host.name,
            attempt=record.attempt if record else 0,
            record=record,
            alive=is_queued or bool(kept),
            stopped=record is not None and record.launch.origin in self.stops,
            stops=tuple(self.stops),
            is_queued=is_queued,
            runs=runs,
            placements=dict(self.lines) if runs or (record and record.settings.runs) else {},
            standby=self.standby and replace(self.standby, alive=self.agent is not None),
        )

    # What an agent asks of its node.

    def share(self, run: str) -> RunShare:
        return RunShare(GPUS, 1)

    def has_room(self, run: str) -> bool:
        return run not in self.active_runs()

    def checkup(self, since: float) -> Checkup:
        host, record = self.host, self.latest()
        hello = Hello(host.addresses, follows=record.launch.id if record else "")
        unfit, is_clear = "nvidia-smi fails" if host.has_broken_driver else "", not any(it.keeper for it in self.starts)
        return Checkup(hello, host.port(), _DEVICES, unfit, record.attempt if record else 0, is_clear)

    def notices(self) -> Sequence[Notice]:
        return list(self.host.posted.values())

    def want(self, gpus: Sequence[str], ticket: int) -> None:
        self.host.posted[self] = Notice(notices.tag_of(self._origin), ticket=ticket, wants=tuple(gpus))

    def lock(self, ask: Ask, gpus: Sequence[str]) -> bool:
        own = self.host.posted.get(self)
        earlier = (each for each in self.host.posted.values() if own and each.ticket < own.ticket)
        self.host.jumped_the_line |= any(gpu in each.wants for each in earlier for gpu in gpus)
        return self.host.lock((self, "locks"), ask.launch, gpus)

    def unlock(self) -> None:
        self.host.posted.pop((self, "locks"), None)

    def keeper(self, run: str, launch: Launch) -> Start:
        start = next((each for each in self.starts if each.keeper and each.launch.id == launch.id), None)
        start, locks = start or Start(self, run, launch), self.host.posted.get((self, "locks"))
        if locks and locks.tag == notices.tag_of(launch.id):
            self.host.posted[start] = self.host.posted.pop((self, "locks"))
        return start

    def active_runs(self) -> tuple[str, ...]:
        return tuple(each.run for each in self.starts if each.run)

    def followed_jobs(self) -> dict[str, NodeView]:
        return {name: self.host.folder(name).view() for name in (self.queued.launch.after if self.queued else ())}

    def journal(self, line: Placement) -> bool:
        if self._waits:
            self.lines[line.run] = waiting.later(self.lines.get(line.run), line)
        return True

    def note_vote(self, gang: Launch, accepted: Launch | None, outcome: Outcome | None) -> bool:
        self.standby = self.standby and replace(self.standby, launch=gang, accepted=accepted, outcome=outcome)
        return True

    def note_stop(self) -> None:
        self.stops.add(self._origin)

    def show(self, why: str, obstacles: tuple[str, ...]) -> None:
        """Nobody reads it here."""

    def leave_line(self, outcome: Outcome) -> None:
        if self._waits and self.queued:
            self.queued = replace(self.queued, state=outcome.state, outcome=outcome)

    def alert(self, decree: Decree) -> None:
        self.alerts.append(decree)
