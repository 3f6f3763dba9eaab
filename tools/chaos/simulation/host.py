"""A simulated host: its clock, its disk, and the node under a real standby."""

from dataclasses import replace

from ansible_collections.muster.train.plugins.module_utils._agent.standby.node import ended
from ansible_collections.muster.train.plugins.module_utils._agent.standby.protocol import (
    Local,
    Offer,
    Phase,
    Succession,
)
from ansible_collections.muster.train.plugins.module_utils._agent.standby.standby import Standby
from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address, Candidate
from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind, Launch, Outcome, Peer, State
from ansible_collections.muster.train.plugins.module_utils._job.record import Machine, NodeView, Record, StandbyRecord
from ansible_collections.muster.train.plugins.module_utils._job.roster import Hello
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from tools.chaos.simulation.keeper import Keeper
from tools.chaos.simulation.network import Network

DRIFT = 0.005


class Host:
    def __init__(self, number: int, network: Network, settings: Settings) -> None:
        self.name, self.network, self._settings = f"10.0.0.{number}", network, settings
        self._dice, self._boots = network.dice, 0
        self.keeper: Keeper | None = None
        self.standby: Standby | None = None
        self.record: Record | None = None
        self.is_stopped = self.is_taken = self.had_two_keepers = False
        self.adopted: list[Succession] = []
        self._own: StandbyRecord | None = None
        self._launch_id, self._checks = "", 0
        self._starting: tuple[float, Launch, float] | None = None
        self._problem: Cause | None = None
        self._abort: Cause | None = None
        self._takes_part = False
        self.boot()

    def boot(self) -> None:
        self._boots += 1
        self.machine = Machine(self.name, f"{self.name}/{self._boots}")
        self._offset, self._rate = self._dice.uniform(100, 1e4), 1 + self._dice.uniform(-DRIFT, DRIFT)
        self.network.dark.discard(self.name)

    def now(self) -> float:
        return self._offset + self.network.now * self._rate

    def kill_keeper(self) -> None:
        self.keeper = None
        self.network.close_all(self.name)

    def kill_all(self) -> None:
        self.standby = self._starting = None
        self.kill_keeper()

    def start_keeper(self, launch: Launch, hold_until: float) -> None:
        self.had_two_keepers |= self.keeper is not None
        self.keeper = Keeper(self, self._settings, launch, hold_until)
        self.record = self.keeper.record

    def stand_by(self, launch: Launch, me: Peer) -> None:
        self._launch_id, self._takes_part, self._abort, self._problem = launch.id, True, None, None
        self._own, self._port = StandbyRecord(launch, self.machine, None, 0), me.port
        self.standby = Standby(self, me, Succession(launch), self._settings, self.now())

    def view(self) -> NodeView:
        standby = self._own and replace(self._own, alive=self.standby is not None)
        record, alive = self.record, self.keeper is not None
        stops = ("origin",) if self.is_stopped else ()
        return NodeView(
            self.name, "", self._attempt, record, alive=alive, stopped=self.is_stopped, stops=stops, standby=standby
        )

    def turn(self) -> None:
        network = self.network
        if self._starting and network.now >= self._starting[0]:
            self._finish_start(*self._starting[1:])
        if self.keeper:
            if not self.keeper.is_frozen:
                network.deliver_streams(self.name)
            self.keeper.turn()
            self.record = self.keeper.record
            if self.keeper.has_ended:
                self.kill_keeper()
        for source, port, message in network.collect(self.name):
            if self.standby and message is None:
                if port == self._port:
                    self.standby.refused(source)
            elif self.standby and port == self._port:
                self.standby.hear(message, self.now())
            elif message:
                network.post(self.name, source, (self.name, message.sender.port, None))
        if self.standby:
            for peer, message in self.standby.turn(self.now()):
                network.post(self.name, peer.host, (self.name, peer.port, message))
            self.standby = None if self.standby.has_left else self.standby

    def _finish_start(self, launch: Launch, hold_until: float) -> None:
        self._starting = None
        follows = launch.members[launch.hosts.index(self.name)].follows
        if self.is_stopped or self.is_taken or follows != self._follows:
            self._problem = Cause(Kind.REFUSED, "the node is stopped, or taken", self.name)
        else:
            self.start_keeper(launch, hold_until)

    @property
    def _follows(self) -> str:
        return self.record.launch.id if self.record else ""

    @property
    def _attempt(self) -> int:
        return self.record.attempt if self.record else 0

    # What a standby asks of its node.

    def look(self, launch: Launch) -> Local:
        if launch.id != self._launch_id:
            self._launch_id, self._takes_part, self._abort, self._problem = launch.id, False, None, None
        if self._starting:
            return Local(Phase.STARTING, self._attempt)
        if not (self._takes_part and self.name in launch.hosts):
            return Local(Phase.ENDED if self._abort else Phase.NONE, self._attempt)
        record = self.record if self._follows == launch.id else None
        if record and self.keeper:
            self.keeper.abort = self.keeper.abort or self._abort
            return Local(Phase.RUNNING, self._attempt, record.settled)
        failure = Outcome(State.FAILED, self._problem, by_master=False) if self._problem else None
        return ended(record, failure, self._attempt, self._settings.lease, self.now())

    def started(self, launch: Launch) -> Launch | None:
        return launch if self._follows == launch.id else None

    def offer(self, since: float) -> Offer:
        if self.is_taken:
            return Offer(unfit="another job has its GPUs")
        self._checks += 1
        node = Candidate(self.name, (Address("eth0", self.name, 24),), self.name)
        return Offer(Hello(node, follows=self._follows), link_port=self._checks)

    def start(self, launch: Launch, hold_until: float) -> None:
        self._takes_part, self._starting = True, (self.network.now + self._dice.expovariate(2), launch, hold_until)

    def abort(self, launch: Launch, cause: Cause) -> None:
        self._abort = cause

    def stop(self) -> None:
        self.is_stopped = True
        if self.keeper:
            self.keeper.stop = True

    def remember(self, current: Succession, accepted: Succession | None) -> bool:
        assert self._own
        voted = accepted.launch if accepted and not accepted.outcome else None
        self._own = replace(self._own, launch=current.launch, accepted=voted, outcome=current.outcome)
        self.adopted += [current] if current.is_ours and not current.outcome else []
        return True
