"""What a user does to a job, by the product's rules, on those hosts that the controller can reach."""

from dataclasses import dataclass, field, replace

from ansible_collections.muster.train.plugins.module_utils._agent import admission
from ansible_collections.muster.train.plugins.module_utils._agent.hold import hold_until
from ansible_collections.muster.train.plugins.module_utils._agent.model import Heal, Plan, Probe, Request
from ansible_collections.muster.train.plugins.module_utils._agent.placement.protocol import Decree
from ansible_collections.muster.train.plugins.module_utils._job import notices
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind, Outcome, Peer, Refusal, State
from ansible_collections.muster.train.plugins.module_utils._job.record import NodeView
from ansible_collections.muster.train.plugins.module_utils._job.result import Job
from ansible_collections.muster.train.plugins.module_utils._job.roster import Hello
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.plugin_utils._launch import healing
from tools.chaos.simulation.host import GPUS, Folder, Host, Start

_DISMISSED = Outcome(State.LOST, Cause(Kind.LOST, "the agent was told to terminate"), by_master=False)


@dataclass
class Submission:
    """A job as its user asks for it."""

    settings: Settings
    hosts: list[Host]
    spares: list[Host] = field(default_factory=list)
    after: tuple[str, ...] = ()
    lasts: float = 1
    """Seconds for which an attempt runs. With `inf`, until no fault is left to come."""


class Controller:
    def __init__(self, hosts: list[Host]) -> None:
        self._hosts, self._serial = hosts, 0
        self.logs: dict[str, list[list[Decree]]] = {}
        """Of every agent that has been started, by the launch that started the first of its kind."""

    def views(self, name: str, reached: list[Host]) -> list[NodeView]:
        return [it.folder(name).view() if it in reached else NodeView(it.name, "no answer") for it in self._hosts]

    def status(self, name: str, reached: list[Host]) -> Job | None:
        return merge(self.views(name, reached))

    def check(self, job: Submission, reached: list[Host], *, replaces: bool = False, heal: Heal | None = None) -> Plan:
        """Raises Refusal as a launch does."""
        self._serial += 1
        settings, by_name = job.settings, {host.name: host for host in reached}
        hosts = [by_name[name] for name in heal.settings] if heal else [it for it in job.hosts if it in reached]
        absent = () if heal else tuple(host.name for host in job.hosts if host not in reached)
        if not hosts or (absent and not settings.value("job_nodes")):
            raise Refusal("a host is unreachable", "")
        others = [host for host in reached if host not in hosts]
        request = Request(
            f"{settings.name}{self._serial}",
            "ada",
            tuple(host.name for host in hosts),
            replaces,
            heal=heal,
            others=tuple(host.name for host in others),
            absent=absent,
            queue=not heal and bool(settings.value("job_gpus_per_node")),
            after=() if heal else job.after,
            spares=heal.spares if heal else tuple(host.name for host in job.spares),
        )
        probes = [self._probe(host, settings, job.after) for host in (*hosts, *others)]
        return admission.admit(probes[: len(hosts)], request, probes[len(hosts) :])

    def _probe(self, host: Host, settings: Settings, after: tuple[str, ...]) -> Probe:
        view = host.folder(settings.name).view()
        hello = Hello(host.addresses, follows=view.record.launch.id if view.record else "")
        own = [host.folder(settings.name), *host.folder(settings.name).starts]
        is_busy = any(each.holds or each.wants for key, each in host.posted.items() if key not in own)
        return Probe(
            view,
            settings,
            hello=hello,
            link_port=host.port(),
            agent_port=host.port(),
            gpus=GPUS,
            busy=Cause(Kind.REFUSED, "in use", host.name) if is_busy else None,
            ticket=notices.FRONT + 10 + self._serial,
            after={name: host.folder(name).view() for name in after},
        )

    def claim(self, job: Submission, plan: Plan, reached: list[Host]) -> None:
        """Raises Refusal, before it starts anything, where another launch or a heal has come since the check."""
        name = job.settings.name
        folders = {host.name: host.folder(name) for host in reached}
        used = [*plan.launch.hosts, *(peer.host for peer in plan.launch.standbys)]
        if not plan.starts or not folders.keys() >= set(used):
            return
        for host, folder in folders.items():
            if plan.only_vacates or host not in used:
                _vacate(folder, replaces=plan.replace)
        plan = admission.after_vacating(plan, [folder.view() for folder in folders.values()])
        launch, earlier = plan.launch, {host: folders[host].latest() for host in plan.launch.hosts}
        for member in launch.members:
            record = earlier[member.host]
            is_overtaken = record and (record.launch.id != member.follows or record.attempt >= launch.first_attempt)
            if is_overtaken or launch.origin in folders[member.host].stops:
                raise Refusal("another launch or heal came first", "")
        if plan.waiting and not job.settings.runs:
            plan = replace(plan, waiting=replace(plan.waiting, attempts={"": launch.first_attempt}))
        for host in dict.fromkeys(used):
            folder, place = folders[host], folders[host].host
            _vacate(folder, replaces=plan.replace)
            folder.settings = job.settings
            held_until = hold_until(plan, earlier[host], place.machine, place.now()) if host in earlier else 0
            if host in launch.hosts and not plan.waiting:
                start = Start(folder, "", launch)
                if not place.lock(start, launch.id, GPUS):
                    start.kill()
                    raise Refusal("another launch took the GPUs first", "")
                start.run_keeper(held_until)
            for me in (peer for peer in (*launch.standbys, *plan.peers) if peer.host == host):
                self._settle(folder, me, replace(plan, hold=max(held_until - place.now(), 0)), launch.id)

    def _settle(self, folder: Folder, me: Peer, plan: Plan, group: str) -> None:
        self.logs.setdefault(group, []).append(folder.settle(me, plan, group).ledger.log)

    def heal(self, job: Submission, reached: list[Host]) -> None:
        name, views = job.settings.name, self.views(job.settings.name, reached)
        known = merge(views)
        if known is None or not known.record.launch.standbys:
            return
        heal = healing.decide(known, views, healing.Terms([it.name for it in self._hosts], 9), lambda own, *_: own)
        if heal.regrouping:
            self.claim(job, self.check(job, reached, heal=heal), reached)
        elif heal.earlier:
            group = next(it.folder(name).group for it in reached if it.folder(name).agent)
            for host in (host for host in reached if host.name in heal.spares):
                self._serial += 1
                host.folder(name).settings = job.settings
                me = Peer(host.name, host.name, host.port(), self._serial)
                self._settle(host.folder(name), me, Plan(heal.earlier, starts=True), group)


def stop(folder: Folder) -> None:
    folder.stops.update(each.launch.origin for each in (folder.latest(), folder.standby, *folder.starts) if each)
    if folder.agent:
        folder.agent.stop(folder.host.now())
    for start in list(folder.starts):
        start.end(None)


def _vacate(folder: Folder, *, replaces: bool) -> None:
    """At once, with no last word to the other hosts. A sweep's runs stay, unless it is replaced."""
    if replaces:
        stop(folder)
    elif folder.agent:
        folder.agent.leave(_DISMISSED, folder.host.now())
    folder.kill_agent()
    for start in list(folder.starts):
        if replaces or not start.run or (start.keeper and start.keeper.abort):
            start.kill()
