"""What follows a launch that has ended, for a job that heals itself and for the run of a sweep. Pure."""

from __future__ import annotations

from dataclasses import replace
from typing import Collection

from ..._job.model import Cause, Kind, Outcome, Refusal, State
from ..._job.reasons import BREAKS_A_NODE, GPU_LOST
from ..._job.result import HEAL_REMEDY
from ..._job.self_healing import next_heal_id
from ..._job.settings import Settings
from ..._job.successor import UNREACHABLE, Regrouping, faulty_hosts, is_shared, regroup
from .picking import Heard, place
from .protocol import Act, Ask, Decree, Stage

MOST_FAILED_STARTS = 3
"""In a row. After so many, the fault is not the nodes'."""


class Aftermath:
    """What the hosts that answer know about the end of a decree's launch."""

    def __init__(self, decree: Decree, settings: Settings, heard: Heard, now: float) -> None:
        self._decree, self._launch, self._settings, self._heard, self._now = decree, decree.launch, settings, heard, now
        states = {host: heard[host].keepers.get(decree.run) for host in decree.launch.hosts if host in heard}
        self._ended = {host: each for host, each in states.items() if each and each.stage is Stage.ENDED}
        self._attempt = max([decree.launch.first_attempt, *(each.attempt for each in self._ended.values())])
        self._restarts = max([decree.launch.restarts, *(each.restarts for each in self._ended.values())])
        self._ran = max([decree.launch.ran, *(each.ran for each in self._ended.values())])

    def outcome(self) -> Outcome:
        """The master's verdict counts most, and a member's word that the master is gone least."""
        launch, known = self._launch, [each.outcome for each in self._ended.values() if each.outcome]
        verdict = next((outcome for outcome in known if outcome.by_master), None)
        finished = [each.attempt for each in self._ended.values() if each.has_succeeded]
        if not verdict and len(finished) == len(launch.members) and len(set(finished)) == 1:
            verdict = None if self._settings.done_file else Outcome(State.SUCCEEDED)
        gone = Outcome(State.LOST, went_down(launch.master.host), by_master=False)
        return verdict or min(known, key=lambda each: each.state is State.LOST, default=gone)

    def heal(self, speaker: str) -> tuple[Ask, Decree | None]:
        """The job's next launch, once its GPUs are locked, or else the job's end."""
        outcome = self.outcome()
        try:
            if outcome.cause:
                return self._next_launch(outcome.cause)
        except Refusal as refusal:
            outcome = given_up(outcome, str(refusal))
        return Ask(), Decree(Act.END, self._launch, outcome=outcome, speaker=speaker)

    def _next_launch(self, cause: Cause) -> tuple[Ask, Decree | None]:
        launch, heard = self._launch, self._heard
        failed_starts = self._count_start(is_failed=cause.kind in (Kind.START, Kind.REFUSED))
        regrouping, restarts = self._regroup(cause)
        peers = {peer.host: peer for peer in (*launch.standbys, *(each.sender for each in heard.values()))}
        successor = replace(
            regrouping.applied_to(launch, launch),
            id=next_heal_id(launch),
            first_attempt=max(self._attempt, *(each.offer.attempt for each in heard.values() if each.offer)) + 1,
            standbys=tuple(peer for host, peer in peers.items() if host not in regrouping.passed_over),
            self_heals=launch.self_heals + 1,
            restarts=restarts,
            ran=self._ran,
        )
        chosen = {host: heard[host] for host in regrouping.hosts}
        ask, placed = place(successor, Ask(), chosen, len(chosen), self._settings)
        hold = self._hold([host for host, each in heard.items() if each.offer and each.offer.is_clear])
        return ask, Decree(Act.START, placed, hold=hold, failed_starts=failed_starts) if placed else None

    def _count_start(self, *, is_failed: bool) -> int:
        """Raises Refusal where there have been too many heals, or too many failed starts in a row."""
        heals, failed_starts = self._launch.self_heals, self._decree.failed_starts + 1 if is_failed else 0
        if heals >= self._settings.value("job_max_heals"):
            raise Refusal(f"it has done so {heals} times, which is job_max_heals", "See status for why.")
        if failed_starts >= MOST_FAILED_STARTS:
            raise Refusal(f"{failed_starts} starts in a row have failed", "Remove that cause, then run heal.")
        return failed_starts

    def _regroup(self, cause: Cause) -> tuple[Regrouping, int]:
        """With the job's count of restarts. Keeping a faulty node, for want of another, is one more."""
        launch, settings, restarts = self._launch, self._settings, self._restarts
        missing = {host: why for host in launch.hosts if (why := self._why_missing(host))}
        free = [host for host in self._heard if host not in launch.hosts and not self._why_missing(host)]
        faulty = faulty_hosts([cause]) if cause.host in launch.hosts and cause.host not in missing else {}
        if not faulty:
            return regroup(launch, settings, missing, {}, free), restarts
        has_run = cause.kind not in (Kind.START, Kind.REFUSED)
        try:
            if is_shared(cause, launch.passed_over):
                raise Refusal("another node has failed in the same way before", "Remove that cause, then run heal.")
            out = (missing, faulty) if has_run else ({**missing, **faulty}, {})
            return regroup(launch, settings, *out, free), restarts
        except Refusal:
            if restarts >= settings.max_restarts or cause.reason == GPU_LOST:
                raise
        return regroup(launch, settings, missing, {}, free), restarts + 1

    def _why_missing(self, host: str) -> str:
        offer = self._heard[host].offer if host in self._heard else None
        if offer is None:
            return UNREACHABLE
        unfit = offer.unfit or ("" if offer.is_clear else "a process of the job outlasts SIGKILL")
        return unfit and f"is unfit ({unfit})"

    def _hold(self, clear: Collection[str]) -> float:
        """Each member knows a time by which the others have no rank left, so the earliest is right."""
        doubted = [host for host in self._launch.hosts if host not in clear]
        return max(min(each.fence.of(doubted) for each in self._ended.values()) - self._now, 0)

    def requeue(self, room: int) -> Decree | None:
        """A run goes back in line if a node is to blame. `room` is how many more hosts the sweep can do without."""
        launch, settings, cause = self._launch, self._settings, self.outcome().cause
        if cause is None or cause.kind is Kind.FATAL or cause.exit_code in settings.no_retry_codes:
            return None
        faulty, is_broken = faulty_hosts([cause]), cause.reason in BREAKS_A_NODE
        is_lost = cause.kind is Kind.LOST and (settings.value("job_self_heal") or self.never_ran)
        if not (room > 0 if faulty else is_lost):
            return None
        try:
            failed_starts = self._count_start(is_failed=bool(faulty) and not is_broken)
        except Refusal:
            return None
        successor = replace(
            launch,
            id=f"{launch.origin}_{launch.self_heals + 1}",
            first_attempt=self._attempt + 1,
            self_heals=launch.self_heals + 1,
            restarts=self._restarts,
            ran=self._ran,
            passed_over={**launch.passed_over, **faulty},
            faulty=(*launch.faulty, *(faulty if is_broken else ())),
            news=f"the run starts again, since {cause.host} {faulty.get(cause.host or '', 'was lost')}",
        )
        hold = self._hold([host for host, each in self._ended.items() if each.outcome])
        return Decree(Act.REQUEUE, successor, self._decree.run, hold=hold, failed_starts=failed_starts)

    def close(self, speaker: str) -> Decree:
        """A run that fails alike wherever it goes is no longer held against those nodes."""
        launch, outcome = self._launch, self.outcome()
        launch = replace(launch, passed_over={host: launch.passed_over[host] for host in launch.faulty})
        has_keeper = any(each.cue for each in self._ended.values())
        is_sure = outcome.by_master or self.never_ran
        verdict = replace(outcome, by_master=True) if is_sure and outcome.cause else None
        return Decree(Act.CLOSE, launch, self._decree.run, outcome=verdict, speaker="" if has_keeper else speaker)

    @property
    def never_ran(self) -> bool:
        return any(each.cue is None for each in self._ended.values())


def given_up(outcome: Outcome, why: str) -> Outcome:
    cause = outcome.cause and replace(outcome.cause, remedy=f"The job could not heal itself: {why}")
    return replace(outcome, state=State.FAILED if outcome.state is State.FAILED else State.LOST, cause=cause)


def went_down(host: str) -> Cause:
    return Cause(Kind.LOST, "the keeper or its node went down", host, remedy=HEAL_REMEDY)
