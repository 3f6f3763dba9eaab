"""One seed: jobs that share a few hosts, what users and faults do to them, and the rules that are checked."""

import contextlib
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind, Refusal, State
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from tools.chaos.simulation import controller
from tools.chaos.simulation.controller import Controller, Submission
from tools.chaos.simulation.host import GPUS, Folder, Host, Start
from tools.chaos.simulation.keeper import Keeper
from tools.chaos.simulation.network import TICK, Network

_LONGEST = 400
_ROUNDS = 12
"""Messages go to and fro this often in one tick, at most."""


class Breach(StrEnum):
    OVERLAP = "two attempts at once"
    TWO_WINNERS = "two decisions in one place of a job's log"
    STOP_IGNORED = "ranks after a stop"
    FALSE_SUCCESS = "false successes"
    SHARED_GPU = "two jobs on one GPU"
    LEFT_OVER = "keepers or agents that never end"
    ORDER = "jobs that went before an earlier one"
    NEEDLESS_END = "jobs that one bad node has ended, with room left"


@dataclass(frozen=True)
class Story:
    breaches: frozenset[Breach]
    states: tuple[State, ...]
    heals: int
    new_masters: int


class Schedule:
    def __init__(self, seed: int) -> None:
        dice = self._dice = random.Random(seed)
        self.network = Network(dice)
        case = dice.choices([self._wild_case, self._mild_case, self._sharp_case], [8, 1, 1])[0]
        self._is_mild, size = case == self._mild_case, dice.choice([2, 3, 3, 3, 4, 5]) if case == self._wild_case else 4
        self.hosts = [Host(number + 1, self.network) for number in range(size)]
        self._by_name, self._user = {host.name: host for host in self.hosts}, Controller(self.hosts)
        self._lease = dice.choice([3, 3, 3, 4, 4, 12])
        self._breaches: set[Breach] = set()
        self._ran: dict[tuple[str, int], tuple[float, Keeper]] = {}
        self._finished: set[tuple[str, int]] = set()
        self._stopped: set[str] = set()
        self._due: list[tuple[float, Callable[[], object]]] = []
        self._repairs: list[tuple[float, Callable[[], object]]] = []
        self._must_succeed: list[Submission] = []
        self.diary: list[str] = []
        self.jobs: list[Submission] = case()
        for job in self.jobs:
            with contextlib.suppress(Refusal):
                self._user.claim(job, self._user.check(job, self.hosts), self.hosts)

    def _job(self, name: str, hosts: list[Host], lasts: float, runs: int = 0, **options: object) -> Submission:
        values = {f"r{run}": {"n": str(run)} for run in range(runs)}
        settings = Settings(name, command=("train.py",), lease=self._lease, start_timeout=8, stop_grace=1, runs=values)
        settings = replace(settings, max_restarts=self._dice.randint(0, 1), options=options)
        spares = [host for host in self.hosts if host not in hosts and options.get("job_self_heal") and not runs]
        return Submission(settings, hosts, spares, lasts=lasts)

    def _wild_case(self) -> list[Submission]:
        dice = self._dice
        jobs: list[Submission] = []
        for name in "abc"[: dice.choice([1, 1, 2, 2, 3])]:
            hosts = dice.sample(self.hosts, dice.randint(max(len(self.hosts) - 2, 1), len(self.hosts)))
            size, kind = dice.randint(1, len(hosts)), dice.choice(["heals", "heals", "waits", "both", "sweep", "plain"])
            options: dict[str, object] = {"job_self_heal": kind in ("heals", "both") or (kind == "sweep" and size > 1)}
            if kind in ("waits", "both", "sweep"):
                options.update(job_nodes=size, job_gpus_per_node=dice.choice([1, 2]))
            if kind == "heals" and dice.random() < 0.5:
                options.update(job_min_nodes=size)
            lasts = dice.choice([1, 3]) if kind == "sweep" else dice.choice([3, math.inf, math.inf])
            job = self._job(name, hosts, lasts, dice.randint(2, 3) * (kind == "sweep"), **options)
            follows = jobs and kind == "waits" and dice.random() < 0.3
            jobs.append(replace(job, after=(jobs[0].settings.name,)) if follows else job)
        self._plan_faults(dice.randint(1, 4))
        return jobs

    def _plan_faults(self, count: int) -> None:
        moment = self._dice.uniform(0, 5)
        for _fault in range(count):
            moment += self._dice.choice([0, self._dice.uniform(0, 2), self._dice.uniform(2, 8)])
            self._due.append((moment, self._strike))

    def _sharp_case(self) -> list[Submission]:
        """A host is cut off just before a stop, a replace or a heal. Chance alone seldom brings all this together."""
        dice, hosts, gpus = self._dice, self.hosts, {"job_gpus_per_node": 2}
        case, action = dice.choice(["waits", "placed", "heals"]), dice.choice([self._stop_job, self._replace_job])
        if case == "waits":
            pool, victim = hosts[: dice.randint(2, 3)], hosts[0]
            jobs = [self._job("a", pool, math.inf), self._job("b", pool, 9, job_nodes=1, **gpus)]
            first, target = jobs
        elif case == "placed":
            self._lease, victim = 15, hosts[1]
            first = target = self._job("a", hosts, math.inf, job_nodes=2, **gpus)
            jobs = [first, self._job("b", hosts[:1], 5, **gpus)]
        else:
            self._lease, victim = 15, dice.choice(hosts[:3])
            first = target = self._job("a", hosts[:3], math.inf, job_self_heal=True)
            jobs, action = [first], dice.choice([action, lambda _job, reached: self._kill_keeper(reached[0])])

        def strike() -> None:
            self._cut_off(victim, 30)
            self._later(2, lambda: action(target, [host for host in hosts if host is not victim]))

        self._once_running([first], strike)
        self._plan_faults(dice.randint(0, 1))
        return jobs

    def _mild_case(self) -> list[Submission]:
        """One node goes bad, and the others have room, so the jobs must succeed."""
        dice, hosts, one_gpu = self._dice, self.hosts, {"job_gpus_per_node": 1}
        victim = dice.choice(hosts[:3])
        healing = [self._job(name, hosts[:3], math.inf, job_self_heal=True, **one_gpu) for name in "ab"]
        rest: list[Submission] = []
        match dice.choice(["one spare", "one in line", "first host", "ecc", "driver"]):
            case "one spare":
                self._must_succeed = healing
            case "one in line":
                self._must_succeed = healing[:1]
                rest = [self._job("c", hosts, 1, job_nodes=3, job_gpus_per_node=2)]
            case "first host":
                holder = self._job("a", hosts, math.inf)
                self._must_succeed = [self._job("b", hosts, 1, job_nodes=1, **one_gpu)]
                self._once_running([holder], lambda: self._cut_power(hosts[0]))
                return [holder, *self._must_succeed]
            case "ecc":
                victim.has_ecc_fault, self._must_succeed = True, [self._job("a", hosts, 2, 4, job_nodes=1, **one_gpu)]
                return self._must_succeed
            case _:
                victim.has_broken_driver = True
                self._must_succeed = [self._job("b", [host for host in hosts if host is not victim], 1, **one_gpu)]
                return [self._job("a", hosts, 1, **one_gpu), *self._must_succeed]
        self._once_running(self._must_succeed, lambda: self._cut_power(victim))
        return [*self._must_succeed, *rest]

    def _once_running(self, jobs: list[Submission], action: Callable[[], None]) -> None:
        running = {keeper.record.settings.name for _began, keeper in self._ran.values() if keeper.record.settled}
        if running >= {job.settings.name for job in jobs}:
            action()
        elif self.network.now < _LONGEST / 10:
            self._due.append((self.network.now + TICK, lambda: self._once_running(jobs, action)))

    def _folders(self) -> Iterator[Folder]:
        return (folder for host in self.hosts for folder in host.folders.values() if folder.agent or folder.starts)

    def run(self) -> Story:
        network = self.network
        while self._due or any(self._folders()):
            network.now += TICK
            if network.now > _LONGEST:
                self._breaches.add(Breach.LEFT_OVER)
                break
            for entries in (self._due, self._repairs):
                for entry in [entry for entry in entries if entry[0] <= network.now]:
                    entries.remove(entry)
                    with contextlib.suppress(Refusal):
                        entry[1]()
            folders = list(self._folders())
            self._dice.shuffle(folders)
            for start in [start for folder in folders for start in folder.starts]:
                start.turn()
            self._turn_agents(folders)
            self._check_ranks([start for folder in folders for start in folder.starts])
        return self._judge()

    def _turn_agents(self, folders: list[Folder]) -> None:
        """A fault may come in the middle of an exchange, since the number of rounds in a tick varies."""
        network, awake = self.network, dict.fromkeys(folders)
        for _round in range(self._dice.choice([1, 3, _ROUNDS, _ROUNDS]) if self._due else _ROUNDS):
            for _due, source, target, (name, port, bulletin) in network.collect():
                folder = self._by_name[target].folder(name)
                if folder.agent and folder.port == port:
                    now = folder.host.now()
                    folder.agent.hear(bulletin, now) if bulletin else folder.agent.refused(source)
                    awake[folder] = None
                elif bulletin and target not in network.dark:
                    network.post(target, source, (name, bulletin.sender.port, None))
            turning, awake = awake, {}
            for folder in turning:
                agent, now = folder.agent, folder.host.now()
                for peer, bulletin in agent.turn(now) if agent else ():
                    network.post(folder.host.name, peer.host, (folder.settings.name, peer.port, bulletin))
                if agent and agent.is_done:
                    folder.kill_agent()
                if any([start.finish_start() for start in list(folder.starts)]) or (agent and agent.due <= now):  # noqa: C419
                    awake[folder] = None

    def _check_ranks(self, starts: list[Start]) -> None:
        gangs: dict[tuple[str, int], list[Keeper]] = {}
        used: set[tuple[str, str]] = set()
        for keeper in (start.keeper for start in starts if start.keeper and start.keeper.has_ranks):
            gangs.setdefault((keeper.launch.id, keeper.attempt), []).append(keeper)
            host = keeper.place.name
            own = {(host, gpu) for gpu in keeper.launch.members[keeper.record.node.node_rank].gpus or GPUS}
            self._note(Breach.SHARED_GPU, is_broken=not used.isdisjoint(own))
            self._note(Breach.STOP_IGNORED, is_broken=keeper.launch.origin.partition("-")[0] in self._stopped)
            used |= own
        names = {keepers[0].record.settings.name for keepers in gangs.values()}
        self._note(Breach.OVERLAP, is_broken=len(names) < len(gangs))
        for attempt, keepers in gangs.items():
            self._let_run(attempt, keepers)

    def _let_run(self, attempt: tuple[str, int], keepers: list[Keeper]) -> None:
        """The ranks finish if all of them run."""
        began, first = self._ran.setdefault(attempt, (self.network.now, keepers[0]))
        lasts = next(job.lasts for job in self.jobs if job.settings.name == first.record.settings.name[0])
        for keeper in (each for each in keepers if self._by_name[each.place.name].has_ecc_fault):
            keeper.end_ranks(State.FAILED, Cause(Kind.EXIT, "a rank failed", keeper.place.name, reason="gpu_ecc"))
        is_whole = len(keepers) == len(first.launch.members) and all(
            it.record.settled and it.has_ranks for it in keepers
        )
        if is_whole and (self.network.now >= began + lasts or (lasts == math.inf and not self._due)):
            self._finished.add(attempt)
            for keeper in keepers:
                keeper.end_ranks(State.SUCCEEDED)

    def _note(self, breach: Breach, *, is_broken: bool) -> None:
        if is_broken and breach not in self._breaches:
            self._breaches.add(breach)
            self.diary.append(f"{self.network.now:5.1f} {breach}")

    def _judge(self) -> Story:
        for logs in self._user.logs.values():
            longest = max(logs, key=len)
            pairs = (pair for log in logs for pair in zip(log[1:], longest[1:], strict=False))
            differ = any(one is not other and replace(one, hold=other.hold) != other for one, other in pairs)
            self._note(Breach.TWO_WINNERS, is_broken=differ)
        self._note(Breach.ORDER, is_broken=any(host.jumped_the_line for host in self.hosts))
        states = {job.settings.name: self._status(job, self.hosts) for job in self.jobs}
        has_ended = any(states[job.settings.name] is not State.SUCCEEDED for job in self._must_succeed)
        self._note(Breach.NEEDLESS_END, is_broken=has_ended)
        launches = {keeper.launch.id: keeper.launch for _began, keeper in self._ran.values()}.values()
        masters = {(launch.origin, launch.master.host) for launch in launches}
        heals, new_masters = sum(bool(it.self_heals) for it in launches), len(masters) - len(dict(masters))
        return Story(frozenset(self._breaches), tuple(filter(None, states.values())), heals, new_masters)

    def _status(self, job: Submission, reached: list[Host]) -> State | None:
        known = self._user.status(job.settings.name, reached)
        for each in (known.runs or {"": known}).values() if known else ():
            has_finished = (each.record.launch.id, each.record.attempt) in self._finished
            self._note(Breach.FALSE_SUCCESS, is_broken=each.state is State.SUCCEEDED and not has_finished)
        return known.state if known else None

    def _reach(self) -> list[Host]:
        """A controller may sit beside some host, and so be on one side of a split."""
        beside = self._dice.choice(self.hosts).name if self._dice.random() < 0.7 else ""
        return [host for host in self.hosts if self.network.is_open(beside or host.name, host.name)]

    def _later(self, most: float, action: Callable[[], object]) -> None:
        self._due.append((self.network.now + self._dice.uniform(0, most), action))

    def _strike(self) -> None:
        dice = self._dice
        victim = dice.choice(self.jobs).hosts[0] if dice.random() < 0.4 else dice.choice(self.hosts)
        faults: list[Callable[[Host], None]] = [
            *(self._cut_power, self._cut_power, Host.kill_all, self._split, self._split, self._degrade),
            *(self._kill_keeper, self._freeze_keeper, self._kill_agent, self._fail_rank, self._break_gpu),
            *(self._stop, self._heal, self._launch, self._launch, self._isolate, self._isolate, self._isolate),
        ]
        fault = dice.choice(faults)
        self.diary.append(f"{self.network.now:5.1f} {fault.__name__} {victim.name}")
        fault(victim)

    def _cut_power(self, host: Host) -> None:
        self.network.dark.add(host.name)
        host.kill_all()
        if self._dice.random() < 0.4 and not self._is_mild:
            self._later(8, lambda: host.boot() if host.name in self.network.dark else None)
            self._later(12, lambda: self._heal(host))

    def _cut(self, pairs: list[tuple[str, str]], seconds: float = 0) -> None:
        self.network.blocked.update(pairs)
        until = self.network.now + (seconds or self._dice.uniform(0, self._dice.choice([4, 15, 40])))
        self._repairs.append((until, lambda: self.network.blocked.difference_update(pairs)))

    def _cut_off(self, host: Host, seconds: float = 0) -> None:
        others = [name for name in self._by_name if name != host.name]
        self._cut([pair for name in others for pair in ((host.name, name), (name, host.name))], seconds)

    def _split(self, host: Host) -> None:
        side = {host.name, *(name for name in self._by_name if self._dice.random() < 0.3)}
        pairs = [(inside, outside) for inside in sorted(side) for outside in self._by_name if outside not in side]
        back = [(outside, inside) for inside, outside in pairs]
        self._cut(self._dice.choice([pairs + back, pairs + back, pairs, back, pairs[:1] + back[:1]]))

    def _isolate(self, host: Host) -> None:
        """One side ends a launch at once, while the other has a whole lease to go."""
        others = [each for each in self.hosts if each is not host]
        self._cut_off(host)
        action = self._dice.choice([self._kill_keeper, self._stop, self._launch])
        self._later(2, lambda: action(self._dice.choice(others)))

    def _degrade(self, _host: Host) -> None:
        self.network.loss = self._dice.uniform(0.1, 0.5)
        self._repairs.append((self.network.now + 12, lambda: setattr(self.network, "loss", 0)))

    def _some_keeper(self, host: Host) -> list[Start]:
        starts = [start for folder in host.folders.values() for start in folder.starts if start.keeper]
        return self._dice.sample(starts, min(len(starts), 1))

    def _kill_keeper(self, host: Host) -> None:
        for start in self._some_keeper(host):
            start.kill()

    def _freeze_keeper(self, host: Host) -> None:
        for keeper in (start.keeper for start in self._some_keeper(host) if start.keeper):
            keeper.is_frozen = len(keeper.launch.members) > 1

    def _kill_agent(self, host: Host) -> None:
        host.folder(self._dice.choice(self.jobs).settings.name).kill_agent()

    def _fail_rank(self, host: Host) -> None:
        for keeper in (start.keeper for start in self._some_keeper(host) if start.keeper and start.keeper.has_ranks):
            reason = self._dice.choice(["exception", "gpu_ecc", "gpu_lost", "disk_full"])
            keeper.end_ranks(State.FAILED, Cause(Kind.EXIT, "a rank failed", host.name, reason=reason))

    def _break_gpu(self, host: Host) -> None:
        setattr(host, self._dice.choice(["has_ecc_fault", "has_broken_driver"]), True)

    def _stop(self, _host: Host) -> None:
        self._stop_job(self._dice.choice(self.jobs), self._reach())

    def _stop_job(self, job: Submission, reached: list[Host]) -> None:
        """The stop counts once the playbook would have been green."""
        name, origins = (
            job.settings.name,
            {it.launch.origin for host in reached if (it := host.folder(job.settings.name).latest())},
        )
        self.diary.append(f"{self.network.now:5.1f} stop {name} on {[it.name for it in reached]}")
        for host in reached:
            controller.stop(host.folder(name))

        def conclude() -> None:
            known = self._user.status(name, reached)
            if not (known and known.record.launch.origin in origins):
                return
            if any(host.folder(name).agent or host.folder(name).starts for host in reached):
                self._later(1, conclude)
            elif not known.unconfirmed:
                self._stopped.add(known.record.launch.origin)

        self._later(1, conclude)

    def _launch(self, _host: Host) -> None:
        self._replace_job(self._dice.choice(self.jobs), self._reach(), replaces=self._dice.random() < 0.6)

    def _replace_job(self, job: Submission, reached: list[Host], *, replaces: bool = True) -> None:
        """Or only launch it again. The nodes are taken a moment after they were checked."""
        self._status(job, reached)
        plan = self._user.check(job, reached, replaces=replaces)
        self.diary.append(f"{self.network.now:5.1f} {plan.launch.id} {replaces=} on {[it.name for it in reached]}")
        before = len(self.diary)

        def claim() -> None:
            if len(self.diary) == before:  # a launch that loses a node, or meets another, is called off
                self._user.claim(job, plan, reached)

        self._later(1, claim)

    def _heal(self, _host: Host) -> None:
        job, reached = self._dice.choice(self.jobs), self._reach()
        self.diary.append(f"{self.network.now:5.1f} heal {job.settings.name} on {[it.name for it in reached]}")
        self._status(job, reached)
        self._user.heal(job, reached)
