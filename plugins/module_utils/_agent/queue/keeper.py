"""The keeper of a job that waits, until its last start. It has no ranks, so it needs no guardian and may block."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import time
from dataclasses import replace
from typing import Callable, Sequence

from ..._job import sweep, waiting
from ..._job.codec import FormatError
from ..._job.model import Cause, Kind, NodeStatus, Outcome
from ..._job.plan import NodePlan, plan_node
from ..._job.record import FORMAT, NodeView, Placement, Record, Waiting
from ..._keeper.hooks import Hooks
from ..._keeper.link.connection import notice_silence
from ..._keeper.loop import Loop
from ..._node import journal, network, processes, snapshot
from ..._node.records import STOPPED_A_RUN, recorded_view
from ..._node.reservations import Posting
from ..._node.shell import prepare_site
from ..claim import Claim
from ..spawn import spawn_alone
from .candidate import Candidate
from .link import FirstHost, OtherHost
from .node import RealNode
from .protocol import Step

_LONGEST_WAIT = 1.0


def enqueue(claim: Claim) -> NodeView:
    """Take the node for a launch, as `Claim.run` does, but start a keeper that waits."""
    part, launch = claim.part, claim.plan.launch
    settings, folder = part.settings, part.folder
    with claim.taken() as earlier, contextlib.ExitStack() as held:
        launch, plan = claim.numbered(), None
        if part.is_member:
            site = prepare_site(settings, part.host, snapshot.install(folder, settings.source))
            plan = plan_node(sweep.first_run(settings), launch, site, launch.first_attempt)
        listener = None
        if part.is_master and launch.hosts[1:]:
            listener = held.enter_context(network.listen(launch.master.address, network.free_port()))
            launch = replace(launch, link_port=listener.getsockname()[1])
        terms = claim.plan.waiting or Waiting()
        queued = Record(
            format=FORMAT,
            attempt=launch.first_attempt,
            launch=launch,
            settings=settings,
            machine=processes.this_machine(),
            node=NodeStatus(part.host, launch.hosts.index(part.host)),
            created_at=time.time(),
            command=(*settings.command, *settings.args),
            output_dir=_output_dir(plan, is_sweep=bool(settings.runs)) if plan else "",
            waiting=terms if settings.runs else replace(terms, attempts={"": launch.first_attempt}),
        )
        folder.lay_up_reserve()
        hold = claim.hold_until(earlier)
        spawn_alone(lambda: WaitingKeeper(claim, queued, plan, listener, hold).run, listener, folder, claim.secrets)
    return recorded_view(folder, part.host)


def _output_dir(plan: NodePlan, *, is_sweep: bool) -> str:
    """A sweep has one only if its runs' folders lie side by side in it."""
    parent, last = os.path.split(plan.output_dir)
    return plan.output_dir if not is_sweep else parent if last == plan.settings.run else ""


class WaitingKeeper:
    def __init__(
        self, claim: Claim, queued: Record, plan: NodePlan | None, listener: socket.socket | None, hold: float
    ) -> None:
        settings, launch, terms = queued.settings, queued.launch, queued.waiting or Waiting()
        processes.retitle(f"muster.train keeper {settings.name}")
        self._claim, self._plan, self._folder, self._loop = claim, plan, claim.part.folder, Loop()
        self._record = replace(queued, keeper=processes.identify(os.getpid()))
        self._posting = Posting(launch.id, settings.name, launch.owner, settings.engine, terms.ticket)
        self._node = RealNode(claim, self._record, plan.environ if plan else {}, self._posting, hold)
        takes_any = claim.part.force and not terms.is_patient
        self._candidate = Candidate(
            self._node, queued.node.host, settings.value("job_gpus_per_node"), takes_any=takes_any
        )
        self._node.want(() if launch.after else self._node.gpus_for(next(iter(terms.attempts), "")))
        self._link: FirstHost | OtherHost
        if claim.part.is_master:
            if listener:
                notice_silence(listener)
            self._link = FirstHost(self._loop, self._record, claim.key, listener, self._note)
        else:
            self._link = OtherHost(self._loop, self._record, claim.key, self._note)
        self._signals: list[int] = []
        for number in (signal.SIGUSR1, STOPPED_A_RUN, signal.SIGTERM):
            self._loop.on_signal(number, self._noting(number))
        journal.save(self._folder, self._record)

    def _noting(self, number: int) -> Callable[[], None]:
        return lambda: self._signals.append(number)

    def run(self) -> None:
        loop, candidate, settings = self._loop, self._candidate, self._record.settings
        die_at = processes.kill_timer()
        while True:
            die_at(loop.now() + settings.lease + 4 * settings.start_timeout)  # or, frozen, it would hold up the line
            if not self._is_on_record():
                return
            self._heed_signals()
            told = candidate.report
            order = self._link.exchange(told, loop.now())
            due = candidate.turn(order, loop.now())
            if order.step is Step.END:
                break
            self._update(why=order.why)
            if candidate.report == told:
                loop.wait(min(max(due - loop.now(), 0), _LONGEST_WAIT))
        die_at(loop.now() + settings.lease + settings.on_event_timeout)
        self._end(order.outcome or waiting.HANDED_OVER)

    def _is_on_record(self) -> bool:
        """Without its record no stop could find this keeper, and a new launch could take its name."""
        try:
            record = journal.queued(self._folder)
        except FormatError:
            return False
        except OSError:  # the filesystem may come back
            return True
        return record is not None and record.launch.id == self._record.launch.id

    def _heed_signals(self) -> None:
        while self._signals:
            number = self._signals.pop()
            if number == signal.SIGTERM:
                summary = "the keeper was told to terminate while the job waited"
                self._link.abandon(Cause(Kind.LOST, summary, self._record.node.host, remedy=waiting.AGAIN))
            elif number == STOPPED_A_RUN:
                self._node.read_journal()
            elif cause := self._claim.given_up_for():
                self._link.abandon(cause)
            else:
                self._node.is_stopped = True
            self._candidate.look_again()

    def _note(self, placements: Sequence[Placement]) -> None:
        known = journal.placements(self._folder) if placements[2:] else {}  # a greeting repeats them all
        news = [each for each in placements if each.run not in known or waiting.later(each, known[each.run]) is each]
        self._write(lambda: journal.append(self._folder, news))

    def _update(self, *, why: str) -> None:
        terms = self._record.waiting or Waiting()
        now = replace(terms, why=why, obstacles=self._node.obstacles)
        if now != terms and terms.is_patient:
            self._record = replace(self._record, waiting=now)
            self._write(lambda: journal.save(self._folder, self._record))

    def _write(self, write: Callable[[], None]) -> None:
        """With the reserve used up the keeper ends, since a start that is not on record could be made twice."""
        try:
            write()
        except OSError:
            if not self._folder.draw_on_reserve():
                raise
            self._write(write)

    def _end(self, outcome: Outcome) -> None:
        self._posting.close()
        self._record = replace(self._record, state=outcome.state, outcome=outcome, ended_at=time.time())
        self._write(lambda: journal.save(self._folder, self._record))
        self._link.close()
        # If the first host is gone, the second sends the alert.
        speaks = self._record.node.node_rank == (0 if outcome.by_master else 1)
        if outcome.final and speaks and self._plan and self._plan.on_event and not self._record.settings.runs:
            Hooks(self._folder, self._claim.secrets).alert(self._plan, "end", self._record)
