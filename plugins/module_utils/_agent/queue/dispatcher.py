"""When a waiting job starts, and where. A pure state machine in the first host's keeper: reports in, one order out."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..._job import roster, waiting
from ..._job.after import doom_of
from ..._job.merge import merge
from ..._job.model import Cause, Kind, Launch, Outcome, Refusal, State, name_some
from ..._job.record import Placement, Waiting
from ..._job.settings import Settings
from ..._keeper.protocol import SLACK
from . import rules
from .protocol import Order, Report, Step

FOR_GPUS = "GPUs"
ANSWER_SECONDS = 3.0
"""A node that takes longer is passed over until it answers, since its driver or its disk may hang."""
IMPATIENCE = 10.0
"""How long a job without `job_queue` lets launches of the same moment go first."""
SECOND_LOOK = 2.0
"""The nodes tell of a job of `job_after` at different times, so for a moment it may look lost."""
FRESH = 0.1
"""Offers that were asked for within this time need no second round."""
MOST_FAILURES = 3
"""A node on which so many runs in a row could not start gets no more, or it would fail the whole sweep."""


@dataclass
class _Host:
    report: Report | None = None
    away_since: float | None = None
    is_gone: bool = False
    late_since: float | None = None
    failures: int = 0

    @property
    def is_usable(self) -> bool:
        return self.failures < MOST_FAILURES and (self.report is None or self.report.is_eligible)

    @property
    def is_present(self) -> bool:
        return self.report is not None and self.away_since is None and self.late_since is None


class Dispatcher:
    def __init__(self, settings: Settings, launch: Launch, terms: Waiting, now: float) -> None:
        self._settings, self._launch, self._terms = settings, launch, terms
        self._hosts = {host: _Host(away_since=now) for host in launch.hosts}
        self._todo = dict(terms.attempts)
        self._followed: dict[str, str] = {}
        self._ending: Outcome | None = None
        self._blocked_since: float | None = None
        self._doomed_since: float | None = None
        self._picks: dict[str, tuple[str, ...]] = {}
        self._began = self._since = now
        self.order = Order(0, Step.ASIDE if launch.after else Step.WAIT)
        self.placements: list[Placement] = []
        """Only ever added to. Each goes into every node's journal before the order that comes with it."""

    def hear(self, host: str, report: Report) -> None:
        known = self._hosts[host]
        known.late_since = known.late_since if known.report and report.turn == known.report.turn else None
        known.report, known.away_since, known.is_gone = report, None, False
        for run in report.settled:
            self._todo.pop(run, None)
        if report.stop:
            self._ending = Outcome(State.STOPPED)

    def miss(self, host: str, now: float, *, hung_up: bool) -> None:
        """Its connection is closed. A hang-up means that the keeper is dead, unless it calls again at once."""
        known = self._hosts[host]
        known.away_since = now if known.away_since is None else known.away_since
        known.is_gone |= now - known.away_since > (SLACK if hung_up else self._settings.lease + SLACK)

    def abandon(self, cause: Cause) -> None:
        self._ending = self._ending or rules.ending(cause)

    def decide(self, now: float) -> Order:
        step = self.order.step
        if step is Step.HOLD and self._answered(now, self._settings.start_timeout):
            self._after_hold(now)
        elif step is Step.START and self._answered(now, 2 * self._settings.start_timeout):
            self._after_start(now)
        elif step < Step.HOLD or (step is Step.UNDO and self._answered(now, self._settings.start_timeout)):
            self._wait(now)
        return self.order

    def _give(self, step: Step, now: float, **fields: object) -> None:
        order = Order(self.order.turn + 1, step, run=self._next_run)
        self.order, self._since = replace(order, **fields), now  # type: ignore[arg-type]

    def _stay(self, step: Step, why: str, now: float) -> None:
        self._blocked_since = now if self._blocked_since is None else self._blocked_since
        if not self._terms.is_patient and now - self._blocked_since > IMPATIENCE:
            remedy = "See who holds them with the nodes playbook, or set job_queue=true to wait."
            cause = Cause(Kind.REFUSED, "another launch took the GPUs first", self._launch.master.host, remedy=remedy)
            self._give(Step.END, now, outcome=Outcome(State.FAILED, cause))
        elif (step, why) != (self.order.step, self.order.why):
            self._give(step, now, why=why)

    def _replies(self) -> dict[str, Report]:
        reports = ((host, known.report) for host, known in self._hosts.items() if known.away_since is None)
        return {host: report for host, report in reports if report and report.turn == self.order.turn}

    def _answered(self, now: float, seconds: float) -> bool:
        asked = self.order.picks if self.order.step >= Step.HOLD else self._hosts
        awaited = [self._hosts[host] for host in asked.keys() - self._replies().keys() if self._hosts[host].is_present]
        for known in awaited:
            known.late_since = now if now - self._since > seconds else None
        return not any(known.is_present for known in awaited)

    def _wait(self, now: float) -> None:
        unheard = [known for known in self._hosts.values() if known.report is None]
        for known in unheard:
            known.is_gone = now - self._began > self._settings.start_timeout
        if self._ending or not self._todo:
            self._give(Step.END, now, outcome=self._ending or waiting.HANDED_OVER)
        elif not all(known.is_gone for known in unheard):
            return  # that node may know that an earlier launch has started a run
        elif why := self._awaited_jobs(now) or self._awaited_nodes(now) or self._awaited_runs():
            self._stay(Step.ASIDE, why, now)
        elif self.order.step not in (Step.WAIT, Step.ASK) or self.order.run != self._next_run:
            self._give(Step.WAIT, now, why=self.order.why and FOR_GPUS)
        elif self._answered(now, ANSWER_SECONDS):
            self._place(now)

    def _place(self, now: float) -> None:
        usable = {host: report for host, report in self._replies().items() if self._hosts[host].is_usable}
        picks = rules.pick(usable, self._needed, self._settings.value("job_gpus_per_node"))
        if picks is None:
            self._stay(Step.WAIT, FOR_GPUS, now)
        elif self.order.step is Step.WAIT and now - self._since > FRESH:
            self._give(Step.ASK, now, why=self.order.why)
        else:
            self._picks = picks
            self._give(Step.HOLD, now, why=self.order.why, picks=picks)

    @property
    def _next_run(self) -> str:
        return next(iter(self._todo), "")

    @property
    def _needed(self) -> int:
        eligible = [known for known in self._hosts.values() if known.report is None or known.report.is_eligible]
        return int(self._settings.value("job_nodes") or len(eligible))

    def _awaited_jobs(self, now: float) -> str:
        reports = {host: known.report for host, known in self._hosts.items() if known.report}
        awaited, doom = [], None
        for name in self._launch.after.keys() - self._followed.keys():
            views = [report.after[name] for report in reports.values() if name in report.after]
            gone = [host for host, known in self._hosts.items() if known.is_gone]
            job = merge([rules.out_of_reach(view) if view.host in gone else view for view in views])
            if job and job.state is State.SUCCEEDED:
                self._followed[name] = job.record.launch.origin
            else:
                awaited.append(name)
                doom = doom or (None if any(view.is_queued for view in views) else doom_of(name, job))
        self._doomed_since = None if doom is None else now if self._doomed_since is None else self._doomed_since
        if self._doomed_since is not None and now - self._doomed_since >= SECOND_LOOK:
            self._ending = Outcome(State.FAILED, doom)
        return f"the job{'s' * (len(awaited) > 1)} {name_some(sorted(awaited))}" if awaited else ""

    def _awaited_nodes(self, now: float) -> str:
        """The job keeps its place for a node that is only slow, as long as a lease."""
        usable = {host: known for host, known in self._hosts.items() if known.is_usable}
        connected = [known for known in usable.values() if known.report and known.away_since is None]
        if sum(now - (known.late_since or now) <= self._settings.lease for known in connected) >= self._needed:
            return ""
        if sum(not known.is_gone for known in usable.values()) < self._needed:
            lost = [host for host, known in self._hosts.items() if known.is_gone or known.failures >= MOST_FAILURES]
            why = "went down" if not lost or self._hosts[lost[0]].is_gone else f"failed {MOST_FAILURES} starts in a row"
            summary, remedy = f"the node {why} while the job waited, and too few are left", f"Check it. {waiting.AGAIN}"
            self.abandon(Cause(Kind.LOST, summary, next(iter(lost), None), remedy=remedy))
        return f"{name_some([host for host, known in usable.items() if not known.is_present])} to answer"

    def _awaited_runs(self) -> str:
        reports = (known.report for known in self._hosts.values() if known.report and not known.is_gone)
        active, most = {run for report in reports for run in report.active}, self._settings.value("job_sweep_parallel")
        return f"one of its runs to end (job_sweep_parallel is {most})" if most and len(active) >= most else ""

    def _after_hold(self, now: float) -> None:
        """A gang gets all its GPUs or none: any other order than START lets them go."""
        run, replies = self.order.run, self._replies()
        hellos = [hello for host in self._picks if host in replies and (hello := replies[host].hello)]
        if len(hellos) < len(self._picks) or self._ending or run not in self._todo:
            self._give(Step.WAIT, now, why=self.order.why)
            return
        attempt, master = self._todo.pop(run), next(iter(self._picks))
        self.placements.append(Placement(run, attempt, tuple(self._picks)))
        try:
            made = roster.make(hellos)
        except Refusal as refusal:
            self._conclude(refusal.cause, now)
            return
        launch = replace(
            waiting.launch_of(self._launch, run, attempt),
            members=made.members,
            port=made.port,
            link_port=replies[master].link_port,
            after=dict(self._followed),
        )
        self._give(Step.START, now, why=self.order.why, run=run, picks={master: self._picks[master]}, launch=launch)

    def _after_start(self, now: float) -> None:
        """The run's master goes first. A run is never given to other nodes afterwards, so none runs twice."""
        order, replies = self.order, self._replies()
        problem = None
        for host in order.picks:
            own = replies[host].problem if host in replies else rules.left(host)
            self._hosts[host].failures = self._hosts[host].failures + 1 if own else 0
            problem = problem or own
        master, *workers = self._picks
        if master in order.picks and workers and not problem:
            picks = {host: self._picks[host] for host in workers}
            self._give(Step.START, now, why=order.why, run=order.run, picks=picks, launch=replies[master].launch)
        else:
            self._conclude(problem, now)

    def _conclude(self, problem: Cause | None, now: float) -> None:
        order, (master, *_workers) = self.order, self._picks
        outcome = rules.ending(problem) if problem else None
        self.placements.append(replace(self.placements[-1], is_over=True, outcome=outcome))
        if outcome and order.launch and master not in order.picks:
            fields = {"run": order.run, "picks": {master: ()}, "launch": order.launch, "outcome": outcome}
            self._give(Step.UNDO, now, why=order.why, **fields)
        else:
            self._wait(now)
            if self.order is order:
                self._give(Step.WAIT, now, why=order.why)
