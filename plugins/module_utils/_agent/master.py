"""The master's side of a launch: it gathers the checks, decides, and has all nodes taken."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Sequence

from .._job.model import Refusal, name_some
from .._keeper.protocol import SLACK
from .._node import network
from .._node.processes import this_machine, uptime
from .._node.records import abort, latest, recorded_view
from . import admission, notes
from .check import NodeCheck
from .hold import hold_until
from .model import ALL_ASKED, GIVE_UP, Decision, Invitation, Plan, Probe, Terms
from .pending import Exchange, Pending, went_away


class Master(Pending):
    def __init__(self, check: NodeCheck, terms: Terms) -> None:
        self._workers = terms.request.hosts[1:]
        listener, callers = None, (*self._workers, *terms.request.others)
        if callers:
            # The job that is being replaced may hold job_link_port. The kernel's choice is open wherever NCCL's is.
            with contextlib.suppress(OSError):
                listener = network.listen_anywhere(check.part.settings.link_port or 0)
            listener = listener or network.listen_anywhere(0)
        super().__init__(check, terms, listener, callers)
        self._port, self._server = listener.getsockname()[1] if listener else 0, self._link.server
        self._probes: dict[str, Probe] = {}
        self._results: dict[str, Decision] = {}
        self._joined: set[str] = set()
        self._last_join = uptime()

    def meet(self) -> Invitation:
        return Invitation(network.candidate(self._host, self._check.part.settings.network), self._port)

    def run(self) -> Decision:
        decision = super().run()
        self._server.stop_listening()
        last_word = Exchange(result=Decision(problem=None if self.leaving else decision.problem))
        for host in self._server.connections:
            self._link.send(host, last_word)
        self._wait(lambda: not self._link.is_behind)
        self._wait(lambda: not self._server.has_workers, SLACK)
        self._link.close()
        return replace(decision, stays=self.resident is not None and not decision.problem)

    def _hear(self, host: str, state: Exchange) -> None:
        if host not in self._joined:
            self._joined.add(host)
            self._last_join = uptime()
            self._link.send(host, Exchange())
        if state.probe:
            self._probes[host] = state.probe
        if state.result:
            self._results[host] = state.result

    def _gather(self) -> tuple[list[Probe], list[Probe]]:
        """The probes of the launch's hosts, and of the others."""
        self._wait(self._has_gathered)
        probes = [self._probe or self._check.probe, *(self._probes[host] for host in self._workers)]
        return probes, [self._probes[host] for host in self._terms.request.others if host in self._probes]

    def _check_all(self) -> tuple[list[Probe], list[Probe]]:
        """`job_setup` may install code, so it runs nowhere for a launch that the records alone turn down."""
        part, request = self._check.part, self._terms.request
        rivals = notes.pending(part.folder, but_for=request.launch)
        is_ours = bool(rivals) or self._port == part.settings.link_port
        self._probe = self._check.glance()
        if self._probe is None:
            self._start_check(link_port_is_ours=is_ours)
        while True:
            probes, others = self._gather()
            unchecked = [probe.view.host for probe in (*probes, *others) if probe.is_unchecked]
            if not (unchecked and admission.may_start(probes, request, others)):
                return probes, others
            for host in unchecked:
                if host == self._host:
                    self._probe = None
                    self._start_check(link_port_is_ours=is_ours)
                else:
                    del self._probes[host]
                    self._link.send(host, Exchange(may_check=True))

    def _decide(self) -> Decision:
        probes, others = self._check_all()
        self._server.stop_listening()
        plan = admission.admit(probes, self._terms.request, others)
        if not plan.starts:
            return Decision(
                plan, views=tuple(probe.view for probe in (*probes, *(others if plan.launch.standbys else ())))
            )
        used = {*plan.launch.hosts, *(peer.host for peer in plan.launch.standbys)}
        hosts = [probe.view.host for probe in (*probes, *others)]
        vacated = self._require(plan, [host for host in hosts if plan.only_vacates or host not in used])
        if plan.clearing:
            self._wait(lambda: self.leaving, self._seconds_to_fence(plan))
            cleared = self._require(replace(plan, clearing=replace(plan.clearing, is_due=True)), hosts)
            places = tuple(dict.fromkeys(place for result in cleared for place in result.set_aside))
            plan = replace(plan, shipment=replace(plan.shipment, set_aside=places))
        return self._start(admission.after_vacating(plan, [view for result in vacated for view in result.views]))

    def _seconds_to_fence(self, plan: Plan) -> float:
        """A rank on a node that is cut off could still write into the emptied folder."""
        part = self._check.part
        if part.check_mode or not (plan.clearing and plan.clearing.fresh and (plan.doubted or plan.hold)):
            return 0
        earlier = latest(part.folder)[0]
        return hold_until(plan, earlier, this_machine(), uptime()) - uptime() if earlier else part.settings.lease

    def _require(self, plan: Plan, hosts: Sequence[str]) -> list[Decision]:
        """A step without which the launch cannot go on."""
        results = self._delegate(plan, hosts)
        problem = next((result.problem for result in results if result.problem), None)
        if problem or self.leaving:
            raise Refusal.of(problem) if problem else self._withdrawn()
        return results

    def _has_gathered(self) -> bool:
        if self.leaving or GIVE_UP in self.signals:
            raise self._withdrawn()
        for host, connection in self._server.connections.items():
            if connection.closed:
                raise went_away(host)
        absent = [host for host in self._workers if host not in self._joined]
        absent += [] if ALL_ASKED in self.signals else self._terms.request.others
        if absent and uptime() - self._last_join > self._terms.patience:
            summary = f"{name_some(absent)} did not join the master in {self._terms.patience:g} s"
            raise Refusal(
                summary, "Run the launch on every host of the job, or raise job_start_timeout.", host=absent[0]
            )
        return self._probe is not None and not absent and self._joined <= self._probes.keys()

    def _delegate(self, plan: Plan, hosts: Sequence[str]) -> list[Decision]:
        """Have these hosts do their part of the plan, all at once."""
        connections, order = self._server.connections, Exchange(plan=plan)
        self._results = {}
        for host in (host for host in hosts if host != self._host):
            self._link.send(host, order)
        if self._host in hosts:
            self._results[self._host] = self._take_part(plan)
        seconds = self._longest + self._check.part.settings.stop_seconds
        self._wait(
            lambda: self.leaving or all(each in self._results or connections[each].closed for each in hosts), seconds
        )
        for host in (host for host in hosts if host not in self._results):
            is_late = not (self.leaving or connections[host].closed)
            self._results[host] = Decision(problem=self._late(host, "start") if is_late else went_away(host).cause)
        return [self._results[host] for host in hosts]

    def _start(self, plan: Plan) -> Decision:
        """The master goes first. Its lock picks one of two launches, and it settles the attempt's number."""
        own, folder = self._take_part(plan), self._check.part.folder
        if own.problem:
            return replace(own, plan=plan)
        record = own.views[0].record if own.views else None
        if record and record.launch.id == plan.launch.id:
            plan = replace(plan, launch=record.launch)
        spares = [peer.host for peer in plan.launch.standbys if peer.host not in plan.launch.hosts]
        results = [own, *self._delegate(plan, [*plan.launch.hosts[1:], *spares])]
        problem = next((result.problem for result in results[: len(plan.launch.hosts)] if result.problem), None)
        left_out = [result.problem for result in results[len(plan.launch.hosts) :] if result.problem]
        plan = replace(plan, notes=(*plan.notes, *(f"The job does without the spare {each}" for each in left_out)))
        views = [view for result in results for view in result.views]
        if problem and not self.leaving:
            if self.resident:
                self.resident.give_up(problem)
            if own.views and not plan.waiting:
                abort(folder, plan.launch.id, problem)
        views[:1] = [recorded_view(folder, self._host)] if own.views else views[:1]
        previews = {host: shown for result in results for host, shown in result.previews.items()}
        return Decision(plan, problem, tuple(views), previews)
