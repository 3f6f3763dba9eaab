"""What the leader decides while a job or a sweep waits: when each run starts, and where. Pure."""

from __future__ import annotations

import math
from dataclasses import replace

from ..._job import waiting
from ..._job.after import why_never
from ..._job.merge import merge
from ..._job.model import Cause, Kind, Outcome, Refusal, State, name_some
from ..._job.record import NodeView
from ..._job.settings import Settings
from .contacts import Contacts
from .healing import Aftermath
from .ledger import Ledger
from .picking import Heard, place
from .protocol import Act, Ask, Decree, Stage

FOR_GPUS, FOR_NODE = "GPUs", "a free node"
ANSWER_SECONDS = 3.0
"""A node that takes longer to make its offer is passed over until it does."""
IMPATIENCE = 10.0
"""How long a job without `job_queue` lets launches of the same moment go first."""
SECOND_LOOK = 2.0
"""The nodes tell of a job of `job_after` at different times, so for a moment it may look lost."""


class Line:
    def __init__(self, ledger: Ledger, settings: Settings, contacts: Contacts) -> None:
        self._ledger, self._settings, self._contacts, self._pool = ledger, settings, contacts, ledger.gang
        self._hosts = waiting.candidates(self._pool)
        self._needed: int = settings.value("job_nodes") or len(self._hosts)
        started = [self._pool] if self._pool.heals else [each.launch for each in ledger.runs.values()]
        self._followed = dict(started[0].after) if started else {}
        self._is_patient = bool(ledger.terms and ledger.terms.is_patient)
        self.patience = settings.lease + settings.start_timeout if self._is_patient else IMPATIENCE
        """How long the job waits for a node that it needs."""
        self._since: dict[str, float] = {}
        self._ending: Outcome | None = None

    def _lasts(self, what: str, now: float, *, holds: bool = True) -> float:
        """For how long this has been so without a break."""
        if not holds:
            self._since.pop(what, None)
        return now - self._since.setdefault(what, now) if holds else -math.inf

    def plan(self, ask: Ask, heard: Heard, decreed_at: float, now: float) -> tuple[Ask, Decree | None]:
        """`ask` is the one in force."""
        ledger, me = self._ledger, self._contacts.me.host
        decree = self._about_started_runs(heard, now)
        if decree or ledger.log[-1].act is Act.START:
            return ask, decree
        known = [heard[me], *self._contacts.heard(now, self._settings.lease + ledger.silence).values()]
        run = next(iter(ledger.unplaced), None)
        if run is None:
            is_watching = self._settings.runs and any(each.keepers for each in known)
            return Ask(is_aside=True), None if is_watching else Decree(Act.END, self._pool, outcome=waiting.HANDED_OVER)
        active = len({run for each in known for run in each.active})
        why = self._awaited_jobs(heard, now) or self._awaited_nodes(heard, now) or self._awaited_runs(active)
        try:
            ask, decree = (
                (Ask(run, why=why, is_aside=True), None) if why else self._place(run, ask, heard, decreed_at, now)
            )
        except Refusal as refusal:
            self._ending = Outcome(State.FAILED, refusal.cause)
        if not self._is_patient and self._lasts("blocked", now, holds=bool(ask.why and not ask.picks)) > IMPATIENCE:
            remedy = "See who holds them with the nodes playbook, or set job_queue=true to wait."
            cause = Cause(Kind.REFUSED, "another launch took the GPUs first", self._pool.master.host, remedy=remedy)
            self._ending = self._ending or Outcome(State.FAILED, cause)
        return ask, Decree(Act.END, self._pool, outcome=self._ending, speaker=me) if self._ending else decree

    def _about_started_runs(self, heard: Heard, now: float) -> Decree | None:
        """One run is started at a time. A run whose hosts are all silent may be running, so it never moves."""
        ledger, last = self._ledger, self._ledger.log[-1]
        ended = (run for each in heard.values() for run, it in each.keepers.items() if it.stage is Stage.ENDED)
        runs = [last.run] if last.act is Act.START else dict.fromkeys(ended) if self._settings.runs else ()
        for decree in (ledger.runs[run] for run in runs):
            states = [heard[host].keepers.get(decree.run) for host in decree.launch.hosts if host in heard]
            has_started = sum(bool(each and each.cue) for each in states) == len(decree.launch.members)
            if decree.act is Act.START and (has_started or not states):
                return replace(decree, act=Act.STARTED, hold=0)
            if all(each is None or each.stage is Stage.ENDED for each in states):
                aftermath, is_stopped = Aftermath(decree, self._settings, heard, now), decree.run in ledger.stopped_runs
                if is_stopped or not all(states):  # a member that no longer tells of the run has seen it succeed
                    return Decree(Act.CLOSE, decree.launch, decree.run)
                if decree.launch.standbys and (cause := aftermath.outcome().cause) and cause.kind is Kind.LOST:
                    return replace(decree, act=Act.STARTED, hold=0)  # so that its members heal it
                room = len({*self._hosts} - {*ledger.out, *decree.launch.passed_over}) - self._needed
                return (aftermath.requeue(room) if decree.run else None) or aftermath.close(self._contacts.me.host)
        return None

    def _place(self, run: str, ask: Ask, heard: Heard, decreed_at: float, now: float) -> tuple[Ask, Decree | None]:
        """Waits a moment for all offers, so that the fullest nodes are picked."""
        ledger, earlier = self._ledger, self._ledger.runs.get(run)
        launch = earlier.launch if earlier else waiting.launch_of(self._pool, run, ledger.unplaced[run])
        unfit = [host for host, each in heard.items() if each.offer and each.offer.unfit]
        hosts = [host for host in self._hosts if host in heard and host not in (*ledger.out, *unfit)]
        untried = [host for host in hosts if host not in launch.passed_over]
        hosts = untried if len(untried) >= self._needed else hosts
        offered = {host: heard[host] for host in hosts if (offer := heard[host].offer) and offer.run == run}
        needs = [each.offer.needs_gpus for each in heard.values() if each.offer]
        wanted = FOR_NODE if needs and not any(needs) else FOR_GPUS
        ask = Ask(run, launch.id, why=ask.why and wanted)
        if len(offered) < len(hosts) and now - decreed_at < ANSWER_SECONDS:
            return ask, None
        ask, placed = place(launch, ask, offered, self._needed, self._settings)
        if placed is None:
            is_blocked = not ask.picks and (self._is_patient or len(offered) == len(hosts))
            return replace(ask, why=wanted) if is_blocked else ask, None
        failed_starts = earlier.failed_starts if earlier else 0
        return ask, Decree(Act.START, replace(placed, after=dict(self._followed)), run, failed_starts=failed_starts)

    def _awaited_jobs(self, heard: Heard, now: float) -> str:
        """A job has succeeded for its followers once its last keeper is gone, which is after `job_teardown`."""
        names = sorted(self._pool.after.keys() - self._followed.keys())
        if not names:
            return ""
        known, end = {**self._contacts.last, **heard}, None
        gone = [host for host in self._pool.hosts if self._contacts.is_gone(host, now, self.patience)]
        for name in names:
            views = [each.after[name] for each in known.values() if name in each.after]
            views = [NodeView(it.host, "the node went down") if it.is_kept and it.host in gone else it for it in views]
            job = merge(views)
            if job and job.state is State.SUCCEEDED and not any(view.alive for view in views):
                self._followed[name] = job.record.launch.origin
            elif not any(view.is_queued for view in views) and {*self._pool.hosts} <= {*heard, *gone}:
                end = end or why_never(name, job)
        if self._lasts("hopeless", now, holds=end is not None) >= SECOND_LOOK:
            self._ending = Outcome(State.FAILED, end)
        awaited = [name for name in names if name not in self._followed]
        return f"the job{'s' * (len(awaited) > 1)} {name_some(awaited)}" if awaited else ""

    def _awaited_nodes(self, heard: Heard, now: float) -> str:
        """The job steps aside for a node that is silent or unfit, and ends if that lasts."""
        for_good = {**dict.fromkeys(self._contacts.refused, "went down"), **self._ledger.out}
        troubles = {}
        for host in sorted(self._hosts, key=lambda host: host not in for_good):
            offer = heard[host].offer if host in heard else None
            if host in for_good or host not in heard:
                troubles[host] = for_good.get(host, "does not answer")
            elif offer and offer.unfit:
                troubles[host] = f"is unfit ({offer.unfit})"
        to_spare = len(self._hosts) - self._needed
        lasted = self._lasts("short", now, holds=len(troubles) > to_spare)
        if lasted < 0:
            return ""
        host, why = next(iter(troubles.items()))
        if lasted >= self.patience or len(troubles.keys() & for_good.keys()) > to_spare:
            summary = f"the node {why}, and too few are left for the job that waited"
            self._ending = Outcome(State.LOST, Cause(Kind.LOST, summary, host, remedy=f"Check it. {waiting.AGAIN}"))
        return f"{host}, which {why}"

    def _awaited_runs(self, active: int) -> str:
        most = self._settings.value("job_sweep_parallel")
        return f"one of its runs to end (job_sweep_parallel is {most})" if most and active >= most else ""
