"""The real dispatcher and candidates, on simulated nodes with a simulated clock. A seed always gives the same."""

import heapq
import itertools
import random
from collections.abc import Callable, Sequence
from dataclasses import replace

from ansible_collections.muster.train.plugins.module_utils._agent.queue.candidate import Candidate
from ansible_collections.muster.train.plugins.module_utils._agent.queue.dispatcher import Dispatcher
from ansible_collections.muster.train.plugins.module_utils._agent.queue.protocol import Order, Report, Step
from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address
from ansible_collections.muster.train.plugins.module_utils._job.addressing import Candidate as Addresses
from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Launch, Member
from ansible_collections.muster.train.plugins.module_utils._job.notices import Notice
from ansible_collections.muster.train.plugins.module_utils._job.record import Waiting
from ansible_collections.muster.train.plugins.module_utils._job.roster import Hello
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import SLACK
from tools.sharing.checker import Job, Use

JOBS_A_SEED = 25
_HOSTS, _GPUS = ("a", "b", "c"), ("0", "1", "2", "3")
_HORIZON = 1000


class Cluster:
    def __init__(self, seed: int) -> None:
        self.random, self.now = random.Random(seed), 0.0
        self.notices: dict[str, dict[object, Notice]] = {host: {} for host in _HOSTS}
        self.skew = {host: self.random.uniform(-5, 5) for host in _HOSTS}
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._numbers = itertools.count()

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._numbers), action))

    def delay(self) -> float:
        """Of a message. Now and then one is very late."""
        return self.random.expovariate(200) if self.random.random() > 0.01 else self.random.uniform(0, 5)

    def run(self) -> None:
        while self._events and self.now < _HORIZON:
            self.now, _number, action = heapq.heappop(self._events)
            action()


class Keeper:
    """One job's waiting keeper on one host, and that host as its candidate sees it."""

    def __init__(self, queued: "Queued", host: str, ticket: int) -> None:
        self._queued, self._cluster, self._host = queued, queued.cluster, host
        self._posted = self._cluster.notices[host]
        self._posted[self] = Notice(queued.job.name, ticket=ticket, wants=_GPUS)
        self._held: tuple[str, ...] = ()
        self._candidate, self._order = Candidate(self, host, queued.job.gpus), Order(-1)
        self._sent: Report | None = None
        self._due = self._clear_at = 0.0
        self.is_alive, self.is_stopped = True, False

    def gpus_for(self, _run: str) -> Sequence[str]:
        return _GPUS

    def notice(self) -> Notice:
        return self._posted[self]

    def notices(self) -> Sequence[Notice]:
        return list(self._posted.values())

    def want(self, gpus: Sequence[str]) -> None:
        self._posted[self] = replace(self._posted[self], wants=tuple(gpus))

    def unused(self, gpus: Sequence[str]) -> Sequence[str]:
        return gpus

    def has_room(self, _run: str, _active: Sequence[str]) -> bool:
        return True

    def observe(self) -> Report:
        return Report(machine=self._host, stop=self.is_stopped)

    def hold(self, _run: str, gpus: Sequence[str]) -> tuple[Hello, int] | None:
        """As the kernel's locks do, it refuses a GPU that another holds."""
        if any(gpu in each.holds for each in self._posted.values() for gpu in gpus):
            return None
        self._held = tuple(gpus)
        self._posted[self, "held"] = Notice(self._queued.job.name, holds=self._held)
        address = Address("eth0", f"10.0.0.{_HOSTS.index(self._host) + 1}", 24)
        return Hello(Addresses(self._host, (address, Address("lo", "127.0.0.1", 8)), self._host), gpus=self._held), 1

    def start(self, _run: str, launch: Launch) -> Launch | Cause:
        cluster, seconds = self._cluster, self._cluster.random.uniform(0.05, 0.6)
        run = object()
        self._posted[run] = Notice(self._queued.job.name, holds=self._held)
        self._queued.job.uses.append(Use(self._host, self._held, cluster.now, cluster.now, cluster.now + seconds))
        cluster.later(seconds, lambda: self._posted.pop(run))
        return launch

    def undo(self, _run: str, _launch: Launch, _cause: Cause) -> None:
        """The ranks end by themselves soon."""

    def release(self) -> None:
        self._posted.pop((self, "held"), None)
        self._held = ()

    def hear(self, order: Order) -> None:
        self._order = max(self._order, order, key=lambda each: each.turn)
        self.turn()

    def turn(self) -> None:
        if not self.is_alive:
            return
        cluster = self._cluster
        due = self._candidate.turn(self._order, cluster.now)
        if self._order.step is Step.END:
            self.end()
            return
        report = self._candidate.report
        if report != self._sent:
            self._sent, self._clear_at = report, max(self._clear_at, cluster.now + cluster.delay())
            cluster.later(self._clear_at - cluster.now, lambda: self._queued.hear(self._host, report))
        if due != self._due:
            self._due = due
            cluster.later(due - cluster.now + 1e-6, lambda: self.turn() if due == self._due else None)

    def stop(self) -> None:
        self.is_stopped = True
        self._candidate.look_again()
        self.turn()

    def end(self) -> None:
        self.is_alive = False
        self.release()
        self._posted.pop(self, None)


class Queued:
    """A job from its launch to its start."""

    def __init__(self, cluster: Cluster, job: Job) -> None:
        self.cluster, self.job, job.asked, job.state = cluster, job, cluster.now, "pending"
        seen = (each.ticket + 1 for host in job.hosts for each in cluster.notices[host].values())
        ticket = max([int((cluster.now + cluster.skew[job.hosts[0]] + 10) * 1000), *seen])
        settings = Settings(job.name, "torchrun", options={"job_nodes": job.nodes, "job_gpus_per_node": job.gpus})
        launch = Launch(job.name, job.name, "", 1, tuple(Member(host, "", "", 1) for host in job.hosts), 1, 1)
        self._dispatcher = Dispatcher(settings, launch, Waiting(ticket, {"": 1}), cluster.now)
        self._order = self._dispatcher.order
        self._keepers: dict[str, Keeper] = {}
        for host in job.hosts:
            cluster.later(0 if host == job.hosts[0] else cluster.delay(), lambda host=host: self._claim(host, ticket))  # type: ignore[misc]
        cluster.later(1, self._tick)

    def _claim(self, host: str, ticket: int) -> None:
        self._keepers[host] = Keeper(self, host, ticket)
        self._keepers[host].hear(self._order)
        if len(self._keepers) == len(self.job.hosts):
            self.job.accepted = self.cluster.now
            if self.cluster.random.random() < 0.1:
                self.cluster.later(self.cluster.random.expovariate(2), self._disturb)

    def _disturb(self) -> None:
        self.job.is_disturbed, keeper = True, self._keepers[self.cluster.random.choice(self.job.hosts)]
        (keeper.stop if self.cluster.random.random() < 0.5 else keeper.end)()

    def hear(self, host: str, report: Report) -> None:
        if self._keepers[self.job.hosts[0]].is_alive and self._keepers[host].is_alive:
            self._dispatcher.hear(host, report)
            self._decide()

    def _tick(self) -> None:
        if self._order.step is Step.END:
            return
        if not self._keepers[self.job.hosts[0]].is_alive:
            self.job.state = "lost"
            for keeper in self._keepers.values():
                self.cluster.later(SLACK, keeper.end)
            return
        for host in (host for host, keeper in self._keepers.items() if not keeper.is_alive):
            self._dispatcher.miss(host, self.cluster.now, hung_up=True)
        self._decide()
        self.cluster.later(1, self._tick)

    def _decide(self) -> None:
        order = self._dispatcher.decide(self.cluster.now)
        if order is self._order:
            return
        self._order = order
        if order.outcome and order.step is Step.END:
            outcome = self._dispatcher.placements[-1].outcome if self._dispatcher.placements else order.outcome
            self.job.state = outcome.state.value if outcome else "succeeded"
        for keeper in self._keepers.values():
            self.cluster.later(self.cluster.delay(), lambda keeper=keeper: keeper.hear(order))  # type: ignore[misc]


def simulate(seed: int) -> list[Job]:
    cluster, jobs, at = Cluster(seed), [], 0.0
    pace = cluster.random.uniform(0.8, 3)
    for number in range(JOBS_A_SEED):
        hosts = tuple(cluster.random.sample(_HOSTS, cluster.random.randint(1, len(_HOSTS))))
        job = Job(f"{seed}-{number}", hosts, cluster.random.randint(1, len(hosts)), cluster.random.choice((1, 1, 2, 4)))
        at += cluster.random.expovariate(pace)
        cluster.later(at, lambda job=job: Queued(cluster, job))  # type: ignore[misc]
        jobs.append(job)
    cluster.run()
    return jobs
