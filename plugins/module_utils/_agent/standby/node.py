"""The real node under a standby: its records, its check, and the start of a keeper.

What may take long runs in a process of its own, since a keeper is a fork, and a fork does not go with threads.
"""

from __future__ import annotations

import contextlib
import hmac
import math
import os
import signal
from dataclasses import replace
from typing import Mapping

from ..._job import notices
from ..._job.model import Cause, Kind, Launch, Outcome, Refusal, State
from ..._job.record import Fence, Record, StandbyRecord
from ..._job.self_healing import goes_to_standbys
from ..._keeper.loop import Loop
from ..._keeper.protocol import BEAT, FENCE, SLACK
from ..._node import processes, reservations, standby_file
from ..._node.records import is_kept, latest, mark_stopped, tell_to_abort
from ..._node.reservations import Posting
from ..check import cause_of
from ..claim import Claim
from ..model import Decision, Plan
from ..spawn import Child
from .fitness import make_offer
from .protocol import Local, Offer, Phase, Succession


def ended(record: Record | None, failure: Outcome | None, attempt: int, lease: float, now: float) -> Local:
    """A node's part in a launch, from the last record of a keeper that is gone, or from why none was started."""
    unknown = Fence(now + BEAT + lease + SLACK + FENCE)
    if record is None:
        return Local(Phase.ENDED, attempt, outcome=failure, fence=unknown)
    verdict = record.verdict
    is_final = (
        verdict
        and (verdict.by_master or not record.waiting)
        and not goes_to_standbys(record, verdict.state, verdict.cause)
    )
    has_succeeded, fence = record.node.state is State.SUCCEEDED, record.fence or unknown
    return Local(
        Phase.ENDED, attempt, outcome=verdict, is_final=bool(is_final), has_succeeded=has_succeeded, fence=fence
    )


class RealNode:
    def __init__(self, loop: Loop, claim: Claim, environ: Mapping[str, str], record: StandbyRecord) -> None:
        self._loop, self._claim, self._environ, self._own = loop, claim, environ, record
        self._folder, self._host, self._settings = claim.part.folder, claim.part.host, claim.part.settings
        self._launch = record.launch
        self._attempt = max(self._folder.attempts(), default=0)
        self._record: Record | None = None
        self._starting: Child[Decision] | None = None
        self._has_started = self._is_called_off = self.is_stopped = False
        self._abort: Cause | None = None
        self._checking: tuple[Child[Offer], float] | None = None
        self._offer: tuple[Offer | None, float] = None, -math.inf
        self._keeping: Posting | None = None
        standby_file.save(self._folder, record)

    def look(self, launch: Launch) -> Local:
        """While the ranks run it touches no disk."""
        self._turn_to(launch)
        if self._starting and not self._starting.is_done:
            return Local(Phase.STARTING, self._attempt)
        takes_part = self._has_started or launch.id == self._claim.plan.launch.id
        if not (takes_part and self._host in launch.hosts):
            return Local(Phase.ENDED if self._is_called_off else Phase.NONE, self._attempt)
        record = self._record
        if not (record and record.is_under_way and not record.waiting and is_kept(record)):
            record = self._read(launch)
        if record and is_kept(record):
            if self._abort:
                tell_to_abort(self._folder, record, self._abort)
                self._abort = None
            return Local(Phase.RUNNING, self._attempt, record.settled)
        return self._ended(launch, self._read(launch))

    def _turn_to(self, launch: Launch) -> None:
        if launch.id != self._launch.id:
            self._record, self._starting, self._abort = None, None, None
            self._has_started = self._is_called_off = False
        self._launch = launch
        if self._keeping and self._host not in launch.hosts:
            self._keeping.close()
            self._keeping = None

    def _read(self, launch: Launch) -> Record | None:
        record = latest(self._folder)[0]
        self._attempt = max(self._folder.attempts(), default=self._attempt)
        if record and record.launch.id == launch.id:
            self._record = record
            self._keep_gpus(launch)
        return self._record

    def _keep_gpus(self, launch: Launch) -> None:
        """So that no job that waits takes them between two launches."""
        held = [gpu for each in reservations.read() if each.tag == notices.tag_of(launch.id) for gpu in each.holds]
        if held and not self._keeping:
            self._keeping = Posting(
                launch.origin, self._settings.name, launch.owner, self._settings.engine, notices.FRONT
            )
            self._keeping.want(held)

    def _ended(self, launch: Launch, record: Record | None) -> Local:
        self.is_stopped |= os.path.exists(self._folder.stop_marker(launch.origin))
        failure = None
        if record is None and self._starting:
            late = Cause(Kind.START, "the keeper's start was cut short", self._host, remedy="Check that node.")
            failure = Outcome(State.FAILED, (self._starting.result or Decision()).problem or late, by_master=False)
        return ended(record, failure, self._attempt, self._settings.lease, self._loop.now())

    def started(self, launch: Launch) -> Launch | None:
        record = self._read(launch) if not self._starting or self._starting.is_done else None
        return record.launch if record and not record.waiting else None

    def offer(self, since: float) -> Offer | None:
        if self._checking and self._checking[0].is_done:
            offer = self._checking[0].result or Offer(unfit="its check did not finish", is_clear=False)
            self._offer, self._checking = (offer, self._checking[1]), None
            if offer.unfit != self._own.unfit:
                self._save(replace(self._own, unfit=offer.unfit))
        if self._offer[1] >= since:
            return self._offer[0]
        if not self._checking:
            launch, seconds = self._launch, self._settings.start_timeout
            check = Child(self._loop, Offer, lambda: make_offer(self._claim, launch, self._environ), seconds)
            self._checking = check, self._loop.now()
        return None

    def start(self, launch: Launch, hold_until: float) -> None:
        claim, is_master = self._claim, launch.master.host == self._host
        key = hmac.digest(claim.key.encode(), launch.id.encode(), "sha256").hex()
        claim = replace(claim, part=replace(claim.part, is_master=is_master), plan=Plan(launch, starts=True), key=key)

        def start() -> Decision:
            try:
                claim.follow_on(hold_until)
            except (Refusal, OSError) as error:
                return Decision(problem=cause_of(error, self._host))
            if os.path.exists(self._folder.stop_marker(launch.origin)):  # the standby may have left for it meanwhile
                self._signal_stop(launch)
            return Decision()

        self._has_started, self._starting = True, Child(self._loop, Decision, start, self._settings.start_timeout)

    def abort(self, launch: Launch, cause: Cause) -> None:
        self._is_called_off, self._abort = True, cause

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            mark_stopped(self._folder, self._launch.origin)
        self._signal_stop(self._launch)

    def _signal_stop(self, launch: Launch) -> None:
        record = latest(self._folder)[0]
        if record and record.launch.origin == launch.origin and is_kept(record):
            processes.send([record.keeper], signal.SIGUSR1)

    def remember(self, current: Succession, accepted: Succession | None) -> bool:
        voted = accepted.launch if accepted and not accepted.outcome else None
        return self._save(replace(self._own, launch=current.launch, accepted=voted, outcome=current.outcome))

    def _save(self, record: StandbyRecord) -> bool:
        try:
            standby_file.save(self._folder, record)
        except OSError:
            return self._folder.draw_on_reserve() and self._save(record)
        self._own = record
        return True
