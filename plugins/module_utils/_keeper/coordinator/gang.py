"""The master's decisions, as a pure state machine: reports and the time go in, one order for all comes out."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ..._checkpoints.director import Director
from ..._checkpoints.model import Shelf
from ..._checkpoints.scene import Moment
from ..._job import roster
from ..._job.model import Cause, Kind, Launch, NodeStatus, Outcome, Refusal, State, name_some
from ..._job.reasons import (
    COLLECTIVE_TIMEOUT,
    GROWTH,
    IF_ON_ALL_NODES,
    MISSING_PACKAGE,
    OF_A_VICTIM,
    REASONS,
    TIME_LIMIT,
    USAGE,
)
from ..._job.result import HEAL_REMEDY
from ..._job.settings import Settings
from ..protocol import SLACK, Failure, Halt, Order, Phase, Report, Step, Weight
from .budget import Budget
from .watch import Watch

AWAIT_CULPRIT = 2.0
"""A rank that lost a peer often exits sooner than that peer does."""
AWAIT_IMPORTS = 10.0
"""Nodes come to the same import, or to their first use of the GPU, at different times."""
AWAIT_EXAMINATION = 20.0

_STALL_REMEDY = "See stall.txt beside each node's log, or raise job_stall_timeout if the job was only slow."


@dataclass
class _Member:
    host: str
    heard: float | None = None
    report: Report | None = None
    progress: int = 0
    lost: bool = False
    looks_after_output: bool | None = None


class Gang:
    def __init__(self, settings: Settings, launch: Launch, now: float) -> None:
        self._settings, self._launch = settings, launch
        self._members = {host: _Member(host) for host in launch.hosts}
        self._budget = Budget(settings, has_standbys=bool(launch.standbys), restarts=launch.restarts)
        self._stop = self._ever_settled = False
        self._abort: Cause | None = None
        self._loss: Cause | None = None
        self._last_join = now
        self._watches: dict[int, Watch] = {}
        self._checkpoints = Director(settings, launch)
        self._moment = Moment.CUT
        """How the last attempt's ranks have ended."""
        self._begin(launch.first_attempt, None, now)

    def _begin(self, attempt: int, previous: Outcome | None, not_before: float) -> None:
        self.order = Order(attempt, Step.GATHER, previous=previous)
        self._checkpoints.begin_attempt()
        self._decided: tuple[Outcome, float] | None = None
        self._since = not_before
        self._started: float | None = None
        self._quiet_since = not_before
        self._progressed = False
        self._finding: Cause | None = None
        self._failures: dict[str, Failure] = {}
        self._watch = self._watches[attempt] = Watch()
        self._watches.pop(attempt - 2, None)
        for member in self._members.values():
            member.report, member.progress = None, 0

    def beat(self, host: str, attempt: int, progress: int, now: float, seen: float | None = None) -> None:
        """`seen` is the time up to which a worker has heard the master. A lease needs the link to work both ways."""
        member = self._members[host]
        if member.lost:
            return
        if member.heard is None:
            self._last_join = now
        member.heard = now if seen is None else max(seen, member.heard or seen)
        if attempt == self.order.attempt and progress != member.progress:
            member.progress, self._quiet_since, self._progressed = progress, now, True

    def hear(self, report: Report, clock: float, now: float) -> bool:
        """Whether it has news that a decision should follow at once.

        `clock` is the sender's at sending: a failure's age carries over, though clocks do not agree.
        """
        member = self._members[report.node.host]
        self._stop |= report.stop
        self._abort = self._abort or report.abort
        if member.lost or report.attempt != self.order.attempt:
            return True
        if self.order.step < Step.HALT:
            self._watch.hear(member.host, report.sightings, now)
        self._watch.hear_steps(member.host, report.steps, now)
        report, earlier = replace(report, sightings=(), steps=None), member.report
        member.report, member.looks_after_output = report, report.looks_after_output
        known, failure = self._failures.get(member.host), report.failure
        if failure and (known is None or failure.precedence > known.precedence):
            self._failures[member.host] = replace(failure, at=now - (clock - failure.at))
        return report != earlier

    def watch(self, attempt: int) -> Watch:
        """Of this attempt or the one before."""
        return self._watches.get(attempt) or Watch()

    def interrupt(self, halt: Halt) -> None:
        """Like a stop, with another signal or grace period."""
        self._stop, self.order = True, replace(self.order, halt=halt)

    def lose(self, host: str, summary: str) -> None:
        self._members[host].lost = True
        self._loss = self._loss or Cause(Kind.LOST, summary, host=host, remedy=HEAL_REMEDY)

    @property
    def lease_end(self) -> float:
        """Until when ranks may run: the least of the members' leases, so that no part of a split gang outlasts it."""
        heard = (member.heard for member in self._members.values() if member.heard is not None)
        return (max if self._apart else min)(heard, default=math.inf) + self._settings.lease + SLACK

    @property
    def _apart(self) -> bool:
        """The members have all begun work of their own, which another's fate does not end."""
        return not self._settings.is_gang and self.order.settled and not self._members[self._launch.master.host].lost

    @property
    def nodes(self) -> tuple[NodeStatus, ...]:
        nodes = []
        for rank, member in enumerate(self._members.values()):
            node = member.report.node if member.report else NodeStatus(member.host, rank)
            nodes.append(replace(node, state=State.LOST) if member.lost and node.state.active else node)
        return tuple(nodes)

    @property
    def output_shared(self) -> bool | None:
        answers = [member.looks_after_output for member in self._members.values()]
        return None if None in answers else answers.count(True) == 1

    def decide(self, now: float) -> Order:
        if self.order.step is Step.END:
            return self.order
        for member in self._members.values():
            if not member.lost and self._silence(member, now) > self._settings.lease + SLACK:
                self._loss = self._loss or self._own_isolation(now)
                self.lose(member.host, f"the node was silent for longer than job_lease ({self._settings.lease:g} s)")
        broken = self._loss and not self._apart
        if self._stop or self._abort or broken:
            self.order = replace(self.order, last=True, hurry=self.order.hurry or bool(broken))
            if self.order.step < Step.HALT:
                self._enter(Step.HALT, now)
        for step, act in (
            (Step.GATHER, self._gather),
            (Step.RUN, self._run),
            (Step.EXAMINE, self._examine),
            (Step.HALT, self._halt),
            (Step.SWEEP, self._sweep),
        ):
            if self.order.step is step:
                act(now)
        errand = None if self.order.step is Step.END else self._checkpoints.errand
        self.order = replace(self.order, errand=errand, checkpoints=self._checkpoints.status)
        return self.order

    def _own_isolation(self, now: float) -> Cause | None:
        """When several workers all fall silent, the fault is likelier the master's than each of theirs."""
        master, *workers = self._members.values()
        if len(workers) < 2 or any(self._silence(worker, now) <= SLACK for worker in workers):
            return None
        summary = f"the node heard from no other for longer than job_lease ({self._settings.lease:g} s)"
        return Cause(Kind.LOST, summary, host=master.host, remedy=HEAL_REMEDY)

    def _enter(self, step: Step, now: float, finding: Cause | None = None) -> None:
        if step is Step.HALT:
            first = self._first_failure()
            has_timed_out = first is not None and first.cause.reason == COLLECTIVE_TIMEOUT
            self._watch.close(now, has_stalled=has_timed_out or self.order.step is Step.EXAMINE)
        self.order, self._since, self._finding = replace(self.order, step=step), now, finding or self._finding

    def _gather(self, now: float) -> None:
        absent = [member.host for member in self._members.values() if member.heard is None]
        if self._failures or (self._finding and now >= self._since):
            self._enter(Step.HALT, now)
        elif absent and now - self._last_join > self._settings.start_timeout:
            summary = f"{', '.join(absent)} did not join the master in {self._settings.start_timeout:g} s"
            remedy = "If the launch was interrupted, launch again. Else check job_network and the firewall."
            self._enter(Step.HALT, now, Cause(Kind.START, summary, host=absent[0], remedy=remedy))
        elif not self._has_checkpoint(now):
            return
        elif self._checkpoints.cause:
            self._enter(Step.HALT, now, self._checkpoints.cause)
        elif now >= self._since and not self._behind(Phase.READY):
            self._started = self._quiet_since = now
            self._enter(Step.RUN, now)

    def _shelves(self) -> dict[str, Shelf]:
        return {report.node.host: report.shelf for report in self._reports() if report.shelf}

    def _has_checkpoint(self, now: float) -> bool:
        """Whether it is settled what the attempt starts from."""
        shelves = self._shelves()
        if len(self._reports()) < len(self._members) or not all(shelf.is_ready for shelf in shelves.values()):
            return False
        return self._checkpoints.prepare(self.order.attempt, self._moment, shelves, now)

    def _has_noted_checkpoint(self, now: float) -> bool:
        """Whether the job's last checkpoint is taken care of, as far as all nodes still answer."""
        is_broken = self._behind(Phase.CLEAR) or self._loss or self._started is None
        is_silent = any(self._silence(member, now) > SLACK for member in self._members.values())
        return bool(is_broken or is_silent) or self._checkpoints.finish(self._moment, self._shelves(), now)

    def _run(self, now: float) -> None:
        if any(self._silence(member, now) > SLACK for member in self._members.values()):
            self._quiet_since = now  # an outage is for the lease to judge
        first = self._first_failure()
        if not first:
            self._checkpoints.watch(self._shelves(), now)
        if first and (self._settings.is_gang or first.cause.kind in (Kind.START, Kind.FATAL)):
            if now - first.at >= self._patience(first):
                self._enter(Step.HALT, now)
        elif not self.order.settled and self._behind(Phase.RUNNING):
            if now - self._quiet_since > self._settings.start_timeout:
                self._enter(Step.HALT, now, self._late_start())
        else:
            if not self.order.settled:
                self.order, self._ever_settled, self._quiet_since = replace(self.order, settled=True), True, now
            if all(self._members[host].lost for host in self._behind(Phase.DONE)):
                self._enter(Step.HALT, now)
            else:
                self._watch_progress(now)

    def _patience(self, first: Failure) -> float:
        """How long the other members get to fail by themselves."""
        if first.cause.reason in IF_ON_ALL_NODES and len(self._failures) < len(self._members):
            return AWAIT_IMPORTS
        return 0 if first.weight > Weight.COLLATERAL else AWAIT_CULPRIT

    def _traced_back(self, cause: Cause) -> Cause:
        """What all nodes know may put the fault elsewhere than the first failure does."""
        alike = [host for host, failure in self._failures.items() if failure.cause.reason == cause.reason]
        if cause.reason == MISSING_PACKAGE and len(alike) < len(self._members):
            return replace(cause, remedy=f"Install it on {name_some(alike)}: the other nodes did not miss it.")
        if cause.reason == MISSING_PACKAGE:
            return replace(cause, reason=IF_ON_ALL_NODES[MISSING_PACKAGE])
        if cause.reason in IF_ON_ALL_NODES and len(alike) == len(self._members) > 1:
            remedy = f"Every node failed like this, so no spare is used. {cause.remedy}"
            return replace(cause, reason=IF_ON_ALL_NODES[cause.reason], remedy=remedy)
        timeouts = [each.cause for each in self._failures.values() if each.cause.reason == COLLECTIVE_TIMEOUT]
        if timeouts and cause.reason in OF_A_VICTIM:
            cause = self._watch.explain_timeout(timeouts[0])
        events = {report.node.host: report.gpu_event for report in self._reports() if report.gpu_event}
        for host, event in events.items():
            if event.reason and cause.kind is not Kind.FATAL and cause.reason != USAGE:
                rank, summary = cause.rank if host == cause.host else None, f"{event}, and {cause.summary}"
                remedy = REASONS[event.reason].remedy
                return replace(cause, summary=summary, host=host, rank=rank, reason=event.reason, remedy=remedy)
        return replace(cause, summary=f"{cause.summary} ({events[cause.host]})") if cause.host in events else cause

    def _late_start(self) -> Cause:
        late, current = self._behind(Phase.RUNNING), self.order.roster or self._launch
        return Cause(
            Kind.START,
            f"the ranks of {', '.join(late)} had not started after {self._settings.start_timeout:g} s",
            host=late[0],
            remedy=f"Check that every node reaches {current.members[0].address} port {current.port}, "
            "or raise job_start_timeout.",
        )

    def _watch_progress(self, now: float) -> None:
        settings = self._settings
        paused = [rank for report in self._reports() for rank in report.paused]
        if paused:
            self._watch.hold(paused, now)
            self._quiet_since = now
        elif self._watch.judge(now) and not (settings.progress_pattern or settings.progress_file):
            self._quiet_since, self._progressed = now, self._progressed or self._watch.has_trained
        limit = settings.stall_timeout if self._progressed else settings.stall_startup_timeout or settings.stall_timeout
        if settings.stall_timeout and now - self._quiet_since > limit:
            summary = f"no progress for {limit:g} s" + ("" if self._progressed else " after the start")
            self._enter(Step.EXAMINE, now, Cause(Kind.STALL, summary, remedy=_STALL_REMEDY))

    def _examine(self, now: float) -> None:
        reports = self._reports()
        if all(report.examined for report in reports) or now - self._since > AWAIT_EXAMINATION:
            finding, suspect = self._finding, next((report.suspect for report in reports if report.suspect), None)
            explained = finding and self._watch.explain_stall(finding)
            if suspect and suspect.kind is Kind.EXIT:
                finding = suspect
            elif explained:
                finding = explained
            elif finding and suspect:
                summary = f"{finding.summary}: {suspect.summary}"
                finding = replace(suspect, summary=summary, remedy=finding.remedy)
            self._enter(Step.HALT, now, finding)

    def _halt(self, now: float) -> None:
        if not self._awaited(Phase.DONE, now):
            self._enter(Step.SWEEP, now)

    def _sweep(self, now: float) -> None:
        if self._awaited(Phase.CLEAR, now):
            return
        for report in self._reports():
            if report.phase is Phase.STUCK:
                self.lose(report.node.host, "a process of the job outlasts SIGKILL, as one stuck in a driver does")
        outcome, wait = self._decided = self._decided or self._verdict(now)
        if self._started is not None:
            is_finished = all(node.exit_code == 0 for node in self.nodes)
            is_cut = self._failures or self._loss or self._finding
            self._moment = Moment.CUT if is_cut else Moment.FINISHED if is_finished else Moment.STOPPED
            if outcome.state is State.SUCCEEDED and not self.order.last:
                self._moment = Moment.SUCCEEDED
        if outcome.final and not self._has_noted_checkpoint(now):
            return
        if outcome.final:
            joined = [member for member in self._members.values() if member.heard is not None]
            doubted = [member.host for member in joined if not member.report or member.report.phase is not Phase.CLEAR]
            outcome = replace(outcome, unconfirmed=tuple(doubted))
            self.order = replace(
                self.order, step=Step.END, outcome=outcome, nodes=self.nodes, output_shared=self.output_shared
            )
        else:
            self._restart(outcome, now + wait)

    def _restart(self, previous: Outcome, not_before: float) -> None:
        """If a member has sent no hello, the last roster stays. If the hellos allow none, the new attempt fails."""
        hellos, chosen = [report.hello for report in self._reports() if report.hello], self.order.roster
        self._begin(self.order.attempt + 1, previous, not_before)
        try:
            chosen = roster.make(hellos) if len(hellos) == len(self._members) else chosen
        except Refusal as refusal:
            self._finding = replace(refusal.cause, kind=Kind.START)
        if chosen != roster.Roster(self._launch.members, self._launch.port):
            self.order = replace(self.order, roster=chosen)

    def _verdict(self, now: float) -> tuple[Outcome, float]:
        first = self._first_failure()
        cause = first.cause if first and (first.weight is Weight.FATAL or not self._finding) else self._finding
        cause = cause and self._traced_back(cause)
        all_zero = cause is None and all(node.state is State.SUCCEEDED for node in self.nodes)
        master = self._members[self._launch.master.host].report
        if all_zero and (not self._settings.done_file or (master and master.done_file)):
            return Outcome(State.SUCCEEDED), 0
        imposed = self._imposed(cause)
        if imposed:
            return imposed, 0
        lasted = 0 if self._started is None else self._since - self._started
        if cause is None:
            is_old = bool(master and master.old_done_file)
            return self._budget.after_unfinished(self._launch.master.host, lasted, old_done_file=is_old), 0
        if cause.kind is Kind.START and not self._ever_settled:
            return Outcome(State.FAILED, cause), 0
        return self._budget.after_failure(cause, lasted)

    def _imposed(self, cause: Cause | None) -> Outcome | None:
        """The endings that leave no room for another attempt, strongest first."""
        if self._stop:
            return Outcome(State.STOPPED)
        if self._abort:
            return Outcome(State.STOPPED if self._abort.reason in (GROWTH, TIME_LIMIT) else State.FAILED, self._abort)
        if self._loss and not (cause and cause.kind is Kind.FATAL):
            return Outcome(State.LOST, self._loss)
        return None

    def _first_failure(self) -> Failure | None:
        return max(self._failures.values(), key=lambda failure: (failure.precedence, -failure.at), default=None)

    def _reports(self) -> list[Report]:
        return [member.report for member in self._members.values() if member.report]

    def _behind(self, phase: Phase) -> list[str]:
        return [host for host, member in self._members.items() if not member.report or member.report.phase < phase]

    def _awaited(self, phase: Phase, now: float) -> bool:
        """A stop does not wait out a silent member's lease: it names that member as unconfirmed."""
        behind = (self._members[host] for host in self._behind(phase))
        return any(
            member.heard is not None and not member.lost and not (self._stop and self._silence(member, now) > SLACK)
            for member in behind
        )

    @staticmethod
    def _silence(member: _Member, now: float) -> float:
        return 0 if member.heard is None else now - member.heard
