"""One seed: a job, the faults that it meets, and the rules that are checked after every step."""

import contextlib
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

from ansible_collections.muster.train.plugins.module_utils._agent.hold import hold_until
from ansible_collections.muster.train.plugins.module_utils._agent.model import Heal, Plan
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.model import (
    Cause,
    Kind,
    Launch,
    Member,
    Peer,
    Refusal,
    State,
)
from ansible_collections.muster.train.plugins.module_utils._job.record import NodeView
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.plugin_utils._launch import healing
from tools.chaos.simulation.host import Host
from tools.chaos.simulation.network import TICK, Network

_LONGEST = 400


class Breach(StrEnum):
    OVERLAP = "two attempts at once"
    TWO_WINNERS = "two successors of one launch"
    STOP_IGNORED = "ranks after a stop"
    FALSE_SUCCESS = "false successes"
    SHARED_NODE = "two keepers on one node"
    LEFT_OVER = "keepers that never end"


@dataclass(frozen=True)
class Story:
    breaches: frozenset[Breach]
    state: State
    heals: int
    new_masters: int


class Schedule:
    def __init__(self, seed: int) -> None:
        dice = self._dice = random.Random(seed)
        size, spares = dice.choice([1, 2, 3, 3, 3, 3, 4, 5]), dice.choice([0, 1, 1, 2, 2, 3])
        options = {"job_self_heal": True, **({"job_min_nodes": dice.randint(1, size)} if dice.random() < 0.5 else {})}
        settings = Settings("job", "torchrun", lease=dice.choice([1, 2, 5, 15, 15]), start_timeout=12, stop_grace=1)
        self._settings = replace(settings, max_restarts=dice.randint(0, 2), options=options)
        self.network = Network(dice)
        self.hosts = {
            each.name: each for each in (Host(n + 1, self.network, self._settings) for n in range(size + spares))
        }
        self._breaches: set[Breach] = set()
        self._ran: dict[tuple[str, int], Launch] = {}
        self._finished: set[tuple[str, int]] = set()
        self._is_stopped, self._serial = False, 0
        self._due: list[tuple[float, Callable[[], object]]] = []
        self.diary: list[str] = []
        names = list(self.hosts)
        self._launch(self._new_launch(names[:size], names, 1), lambda _host: 0)
        moment = 2.5
        for _fault in range(dice.randint(1, 4)):
            moment += dice.choice([0, dice.uniform(0, 3), dice.uniform(3, 11)])
            self._due.append((moment, self._strike))

    def _new_launch(self, members: list[str], everybody: list[str], attempt: int) -> Launch:
        self._serial += 1
        gang = tuple(Member(host, host, "eth0", 1) for host in members)
        peers = tuple(Peer(host, host, self._serial) for host in everybody)
        launch = Launch(f"l{self._serial}", "origin", "ada", attempt, gang, 1, -self._serial, standbys=peers)
        return replace(launch, full_size=len(members), pool=tuple(members))

    def _launch(self, launch: Launch, hold: Callable[[Host], float]) -> None:
        for peer in launch.standbys:
            host = self.hosts[peer.host]
            host.kill_all()
            if peer.host in launch.hosts:
                host.start_keeper(launch, hold(host))
            host.stand_by(launch, peer)

    def run(self) -> Story:
        network, hosts = self.network, list(self.hosts.values())
        while self._due or any(host.keeper or host.standby for host in hosts):
            network.now += TICK
            if network.now > _LONGEST:
                self._breaches.add(Breach.LEFT_OVER)
                break
            for entry in [entry for entry in self._due if entry[0] <= network.now]:
                self._due.remove(entry)
                entry[1]()
            self._dice.shuffle(hosts)
            for host in hosts:
                if host.name not in network.dark:
                    host.turn()
            self._check_ranks()
            if not self._due:
                self._finish()
        return self._judge()

    def _check_ranks(self) -> None:
        keepers = [host.keeper for host in self.hosts.values() if host.keeper and host.keeper.has_ranks]
        running = {(keeper.launch.id, keeper.attempt): keeper.launch for keeper in keepers}
        self._ran.update(running)
        if len(running) > 1:
            self._breaches.add(Breach.OVERLAP)
        if running and self._is_stopped:
            self._breaches.add(Breach.STOP_IGNORED)

    def _finish(self) -> None:
        """The ranks finish if all of them run."""
        keepers = [host.keeper for host in self.hosts.values() if host.keeper and host.keeper.has_ranks]
        if keepers and len(keepers) == len(keepers[0].launch.members) and all(it.record.settled for it in keepers):
            self._finished.add((keepers[0].launch.id, keepers[0].attempt))
            for keeper in keepers:
                keeper.end_ranks(State.SUCCEEDED)

    def _judge(self) -> Story:
        successors: dict[str, set[Launch]] = {}
        for succession in (each for host in self.hosts.values() for each in host.adopted):
            successors.setdefault(succession.launch.id, set()).add(repr(succession.launch))  # type: ignore[arg-type]
        if any(len(each) > 1 for each in successors.values()):
            self._breaches.add(Breach.TWO_WINNERS)
        if any(host.had_two_keepers for host in self.hosts.values()):
            self._breaches.add(Breach.SHARED_NODE)
        job = merge([host.view() for host in self.hosts.values()])
        assert job
        self._ask()
        masters = {launch.master.host for launch in self._ran.values()}
        return Story(frozenset(self._breaches), job.state, job.record.launch.self_heals, max(len(masters) - 1, 0))

    def _ask(self) -> list[NodeView]:
        """As a controller does that sits beside some host, and so may be on one side of a split."""
        beside, is_open = self._dice.choice(list(self.hosts)), self.network.is_open
        everywhere = self._dice.random() < 0.5
        views = [
            host.view() if is_open(name if everywhere else beside, name) else NodeView(name, "no answer")
            for name, host in self.hosts.items()
        ]
        job = merge(views)
        if job and job.state is State.SUCCEEDED and (job.record.launch.id, job.record.attempt) not in self._finished:
            self._breaches.add(Breach.FALSE_SUCCESS)
        return views

    def _later(self, most: float, action: Callable[[], object]) -> None:
        self._due.append((self.network.now + self._dice.uniform(0, most), action))

    def _strike(self) -> None:
        dice, hosts = self._dice, list(self.hosts.values())
        masters = [host for host in hosts if host.keeper and host.keeper.launch.master.host == host.name]
        victim = dice.choice(masters if masters and dice.random() < 0.35 else hosts)
        faults: list[Callable[[Host], None]] = [
            *(self._cut_power, self._cut_power, self._crash, self._split, self._split, self._split, self._degrade),
            *(self._kill_keeper, self._freeze_keeper, self._kill_standby, self._fail_rank, self._take_gpus),
            *(self._stop, self._heal, self._heal, self._finish_now, self._split_and_kill, self._split_and_kill),
        ]
        fault = dice.choice(faults)
        self.diary.append(f"{self.network.now:5.1f} {fault.__name__} {victim.name}")
        fault(victim)

    def _cut_power(self, host: Host) -> None:
        self.network.dark.add(host.name)
        host.keeper = None
        host.kill_all()
        if self._dice.random() < 0.4:
            self._later(12, lambda: host.boot() if host.name in self.network.dark else None)
            self._later(16, lambda: self._heal(host))

    def _crash(self, host: Host) -> None:
        host.kill_all()

    def _split(self, host: Host) -> None:
        side = {host.name, *(name for name in self.hosts if self._dice.random() < 0.3)}
        pairs = [(inside, outside) for inside in sorted(side) for outside in self.hosts if outside not in side]
        back = [(outside, inside) for inside, outside in pairs]
        cut = self._dice.choice([pairs + back, pairs + back, pairs, back, pairs[:1] + back[:1]])
        self.network.blocked.update(cut)
        self._later(self._dice.choice([4, 25, 50]), lambda: self.network.blocked.difference_update(cut))

    def _split_and_kill(self, host: Host) -> None:
        """One side ends its launch at once, while the other has a whole lease to go."""
        others = [each for each in self.hosts.values() if each is not host]
        cut = [pair for each in others for pair in ((host.name, each.name), (each.name, host.name))]
        self.network.blocked.update(cut)
        self._later(50, lambda: self.network.blocked.difference_update(cut))
        masters = [each for each in others if each.keeper and each.keeper.launch.master.host == each.name]
        self._later(2, self._dice.choice([*masters, *masters, *others[-1:], host]).kill_keeper)

    def _degrade(self, _host: Host) -> None:
        self.network.loss = self._dice.uniform(0.1, 0.5)
        self._later(20, lambda: setattr(self.network, "loss", 0))

    def _kill_keeper(self, host: Host) -> None:
        host.kill_keeper()

    def _freeze_keeper(self, host: Host) -> None:
        if host.keeper:
            host.keeper.is_frozen = True

    def _kill_standby(self, host: Host) -> None:
        host.standby = None

    def _fail_rank(self, host: Host) -> None:
        if host.keeper and host.keeper.has_ranks:
            reason = self._dice.choice(["exception", "gpu_ecc", "gpu_lost", "disk_full"])
            host.keeper.end_ranks(State.FAILED, Cause(Kind.EXIT, "a rank failed", host.name, reason=reason))

    def _take_gpus(self, host: Host) -> None:
        host.is_taken = not (host.keeper or host.record)

    def _finish_now(self, _host: Host) -> None:
        self._finish()

    def _stop(self, _host: Host) -> None:
        """The stop counts once the playbook would have been green."""
        reached = [self.hosts[view.host] for view in self._ask() if not view.unreachable]
        for host in reached:
            self._later(1, lambda host=host: host.standby.stop(host.now()) if host.standby else host.stop())  # type: ignore[misc]

        def conclude() -> None:
            views = [
                host.view() if host in reached else NodeView(name, "no answer") for name, host in self.hosts.items()
            ]
            job = merge(views)
            self._is_stopped |= job is not None and not job.unconfirmed

        self._due.append((self.network.now + 1 + self._dice.uniform(0, 5), conclude))

    def _heal(self, _host: Host) -> None:
        views = self._ask()
        job = merge(views)
        with contextlib.suppress(Refusal):
            terms = healing.Terms(list(self.hosts), 9)
            heal = healing.decide(job, views, terms, lambda settings, *_hosts: settings) if job else Heal("")
            self.diary.append(f"      {heal.why}")
            if heal.earlier and heal.regrouping:
                attempt = max(self.hosts[host].view().attempt for host in heal.regrouping.hosts) + 1
                new = self._new_launch(list(heal.regrouping.hosts), list(heal.settings), attempt)
                plan = Plan(heal.regrouping.applied_to(new, heal.earlier), starts=True, doubted=heal.doubted)
                self._launch(plan.launch, lambda host: hold_until(plan, host.record, host.machine, host.now()))
            elif heal.earlier:
                for host in heal.spares:
                    self._serial += 1
                    self.hosts[host].stand_by(heal.earlier, Peer(host, host, self._serial, self._serial))
