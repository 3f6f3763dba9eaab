"""What an agent leaves for people and controllers: its records, the journal, and alerts."""

from __future__ import annotations

import contextlib
import os
import time
from dataclasses import replace
from typing import Callable

from .._job import sweep, waiting
from .._job.codec import FormatError
from .._job.model import Launch, NodeStatus, Outcome
from .._job.plan import NodePlan, plan_node
from .._job.record import FORMAT, Placement, Record, StandbyRecord, Waiting
from .._keeper.hooks import Hooks
from .._keeper.loop import Loop
from .._node import journal, processes, standby_file, storage
from .._node.records import latest, mark_stopped, recorded_view
from .claim import Claim
from .placement.protocol import Decree
from .spawn import Child


class RealBooks:
    def __init__(self, loop: Loop, claim: Claim, plan: NodePlan | None) -> None:
        """A host that only watches the jobs of `job_after` has no plan."""
        self._loop, self._claim, self._plan, self._folder = loop, claim, plan, claim.part.folder
        launch, terms, host, me = (
            claim.plan.launch,
            claim.plan.waiting,
            claim.part.host,
            processes.identify(os.getpid()),
        )
        self._queued: Record | None = None
        self._standby: StandbyRecord | None = None
        self.stopped_runs: set[str] = set()
        self.alerts: list[Child[None]] = []
        if terms and host in launch.hosts:
            settings = claim.part.settings
            self._queued = replace(
                self._blank(launch),
                keeper=me,
                command=(*settings.command, *settings.args),
                output_dir=sweep.common_folder(plan.output_dir, plan.settings) if plan else "",
                waiting=terms,
            )
            journal.save(self._folder, self._queued)
        if plan and launch.standbys:
            key_file = storage.memory_file("key")
            os.write(key_file, claim.key.encode())
            self._standby = StandbyRecord(launch, processes.this_machine(), me, key_file)
            standby_file.save(self._folder, self._standby)

    def _blank(self, launch: Launch) -> Record:
        host = self._claim.part.host if self._claim.part.host in launch.hosts else launch.master.host
        node, settings = NodeStatus(host, launch.hosts.index(host)), self._claim.part.settings
        return Record(FORMAT, launch.first_attempt, launch, settings, processes.this_machine(), node, time.time())

    def is_on_record(self) -> bool:
        """Without its record no stop could find an agent that waits, and a new launch could take its name."""
        if self._queued is None or self._queued.outcome:
            return True
        try:
            record = journal.queued(self._folder)
        except FormatError:
            return False
        except OSError:  # the filesystem may come back
            return True
        return record is not None and record.launch.id == self._queued.launch.id

    def is_stopped(self) -> bool:
        return os.path.exists(self._folder.stop_marker(self._claim.plan.launch.origin))

    def read_stops(self) -> None:
        """Of the runs that this launch of a sweep starts. One that was cleaned counts as stopped."""
        terms, known = self._claim.plan.waiting or Waiting(), journal.placements(self._folder)
        for run, attempt in terms.attempts.items():
            if run in known and known[run].is_cleaned and known[run].attempt >= attempt:
                self.stopped_runs.add(run)
            self._read_stop(run)

    def _read_stop(self, run: str) -> None:
        folder = self._folder.sibling(sweep.name_of(self._folder.name, run))
        if run and os.path.exists(folder.stop_marker(waiting.launch_of(self._claim.plan.launch, run, 0).origin)):
            self.stopped_runs.add(run)

    def journal(self, line: Placement) -> bool:
        is_written = self._queued is None or self._write(lambda: journal.append(self._folder, [line]))
        self._read_stop(line.run)  # a stop that has missed this line is on disk by now
        return is_written

    def note_vote(self, gang: Launch, accepted: Launch | None, outcome: Outcome | None) -> bool:
        return self._save_standby(launch=gang, accepted=accepted, outcome=outcome)

    def note_stop(self) -> None:
        with contextlib.suppress(OSError):
            mark_stopped(self._folder, self._claim.plan.launch.origin)

    def show(self, why: str, obstacles: tuple[str, ...]) -> None:
        terms = self._queued.waiting if self._queued and not self._queued.outcome else None
        if terms and terms.is_patient and (terms.why, terms.obstacles) != (why, obstacles):
            self._save_queued(waiting=replace(terms, why=why, obstacles=obstacles))
        elif self._standby and not terms and self._standby.unfit != "; ".join(obstacles):
            self._save_standby(unfit="; ".join(obstacles))

    def leave_line(self, outcome: Outcome) -> None:
        self._save_queued(state=outcome.state, outcome=outcome, ended_at=time.time())

    def _save_queued(self, **changes: object) -> None:
        if self._queued:
            record = self._queued = replace(self._queued, **changes)  # type: ignore[arg-type]
            self._write(lambda: journal.save(self._folder, record))

    def _save_standby(self, **changes: object) -> bool:
        if self._standby is None:
            return True
        record = self._standby = replace(self._standby, **changes)  # type: ignore[arg-type]
        return self._write(lambda: standby_file.save(self._folder, record))

    def _write(self, write: Callable[[], None]) -> bool:
        try:
            write()
        except OSError:
            return self._folder.draw_on_reserve() and self._write(write)
        return True

    def alert(self, decree: Decree) -> None:
        """About an end that no keeper tells of."""
        plan, outcome, part = self._plan, decree.outcome, self._claim.part
        if not (plan and outcome and part.settings.on_event):
            return
        settings = sweep.settings_of(part.settings, decree.run) if decree.run else replace(part.settings, runs={})
        folder = self._folder.sibling(settings.name)
        has_waited = self._claim.plan.waiting and decree.launch.heals == self._claim.plan.launch.heals
        record = latest(folder)[0]
        if record is None or record.waiting or record.launch.id != decree.launch.id:
            record = replace(self._blank(decree.launch), settings=settings, waiting=Waiting() if has_waited else None)
        record = replace(record, state=outcome.state, outcome=replace(outcome, by_master=True), settled=False)

        def send() -> None:
            launch = decree.launch if part.host in decree.launch.hosts else plan.launch
            own = plan_node(settings if decree.run else plan.settings, launch, plan.site, record.attempt)
            Hooks(folder, self._claim.secrets).alert(own, "end", record, recorded_view(folder, part.host).history)

        self.alerts = [each for each in self.alerts if not each.is_done]
        self.alerts.append(Child(self._loop, type(None), send, 2 * settings.on_event_timeout))
