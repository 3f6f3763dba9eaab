"""The real node under an agent: its GPUs, its check, and the start of a keeper.

What may take long runs in a process of its own, since a keeper is a fork, and a fork does not go with threads.
"""

from __future__ import annotations

import hmac
import math
import signal
from dataclasses import replace
from typing import TYPE_CHECKING, Mapping, Sequence

from .._job import notices, sweep
from .._job.folder import JobFolder
from .._job.model import Cause, Kind, Launch, Peer, Refusal
from .._job.notices import Notice
from .._job.record import NodeView, ProcessId, Record
from .._keeper.loop import Loop
from .._keeper.remains import clear_remains
from .._node import gpus, journal, network, processes, reservations, storage
from .._node.records import is_kept, latest, recorded_view, runs_in, tell_to_abort
from .._node.reservations import Posting
from . import notes
from .check import cause_of
from .claim import Claim
from .model import Decision, Plan, RunShare
from .placement.offering import Checkup
from .placement.protocol import Ask, KeeperState, Stage
from .placement.share import ended, running
from .spawn import Child

if TYPE_CHECKING:
    from .inputs import Inputs

_CHECK_SECONDS = 60


class RealKeeper:
    def __init__(self, loop: Loop, claim: Claim, posting: Posting | None, *, is_first: bool) -> None:
        """`is_first` is for the first launch after a wait, or any of a sweep's run."""
        self._loop, self._claim, self._posting, self._is_first = loop, claim, posting, is_first
        self._folder, self._launch = claim.part.folder, claim.plan.launch
        self._starting: Child[Decision] | None = None
        self._record: Record | None = None
        self._is_awaited = is_first

    def start(self, launch: Launch, hold_until: float) -> None:
        claim, settings = replace(self._claim, plan=Plan(launch, starts=True)), self._claim.part.settings
        posting = self._posting or Posting(launch.id, settings.name, launch.owner, settings.engine)

        def start() -> Decision:
            try:
                claim.follow_on(posting, hold_until, is_first=self._is_first)
            except (Refusal, OSError) as error:
                return Decision(problem=cause_of(error, claim.part.host))
            return Decision()

        self._is_awaited = False
        self._starting = Child(self._loop, Decision, start, 2 * settings.start_timeout, posting.fds)
        posting.close()

    @property
    def is_active(self) -> bool:
        if self._is_awaited or (self._starting and not self._starting.is_done):
            return True
        record = self._read()
        return record is not None and is_kept(record)

    def look(self) -> KeeperState:
        """While the ranks run it touches no disk."""
        if self.is_active:
            return running(self._record) if self._record else KeeperState(Stage.STARTING)
        part, self._record = self._claim.part, None
        late = Cause(Kind.START, "the keeper's start was cut short", part.host, remedy="Check that node.")
        problem = (self._starting.result or Decision(problem=late)).problem if self._starting else None
        return ended(self._read(), problem, part.settings.lease, self._loop.now())

    def end(self, cause: Cause | None) -> None:
        self._is_awaited = False
        if self._posting:
            self._posting.close()
        if self._starting and not self._starting.is_done:
            self._starting.cut_short()
        elif (record := self._read()) and is_kept(record):
            if cause:
                tell_to_abort(self._folder, record, cause)
            else:
                processes.send([record.keeper], signal.SIGUSR1)

    def _read(self) -> Record | None:
        record = None if self._record and self._record.settled else latest(self._folder)[0]
        if record and record.launch.id == self._launch.id and not record.waiting:
            self._record = record
        return self._record


class Followed:
    """A job of `job_after`. Its records are read again only when they may have changed."""

    def __init__(self, folder: JobFolder, host: str) -> None:
        self._folder, self._view = folder, NodeView(host)
        self._keepers: list[ProcessId | None] = []
        self._signature: object = ()

    def view(self) -> NodeView:
        if any(map(processes.is_alive, self._keepers)):
            return self._view
        signature = storage.signature(self._folder.root), storage.signature(self._folder.journal_path)
        if self._keepers or signature != self._signature:
            # While a launch is replacing it, the job is not over, whatever its record says.
            launches = [note.process for note in notes.pending(self._folder)]
            view = recorded_view(self._folder, self._view.host, history=False)
            self._view = replace(view, clock=0, is_queued=view.is_queued or bool(launches))
            records = [view.record, *(run.record for run in view.runs.values() if run.alive)] if view.alive else []
            kept = [record for record in records if record and is_kept(record)]
            standby = [view.standby.process] if view.standby and view.stands_by else []
            self._keepers = launches or [each.guardian or each.keeper for each in kept] or standby
            self._signature = signature
        return self._view


class RealNode:
    def __init__(self, loop: Loop, claim: Claim, me: Peer, environ: Mapping[str, str]) -> None:
        self._loop, self._claim, self._environ = loop, claim, environ
        part, probe, launch = claim.part, claim.probe, claim.plan.launch
        self._folder, self._host, self._settings = part.folder, part.host, part.settings
        uuids = (*probe.gpus, *(gpu for share in probe.shares.values() for gpu in share.gpus))
        self._gpus = {uuid: gpus.Gpu(uuid, uuid) for uuid in uuids}
        followed = launch.after if claim.plan.waiting else ()
        self._followed = {name: Followed(self._folder.sibling(name), self._host) for name in followed}
        queued = journal.queued(self._folder) if self._settings.runs else None
        records = ((run, latest(each)[0]) for run, each in (runs_in(self._folder, queued) if queued else {}).items())
        self._earlier = {run: record for run, record in records if record and not record.waiting}
        self._keepers: dict[str, RealKeeper] = {}
        self._wanting: Posting | None = None
        self._locks: Posting | None = None
        self._checking: Child[Checkup] | None = None
        self.is_launching = True
        """The launch has the node's lock, so a checkup would only wait for it."""
        self._checkup, self._checked_at = Checkup(), -math.inf
        self._inputs: Inputs | None = None
        if any(launch.after_outputs.values()):
            from . import inputs  # noqa: PLC0415 - only a job with job_after pays for it

            self._inputs = inputs.Inputs(loop, claim, me)

    def close(self) -> None:
        if self._checking:
            self._checking.cut_short()
        if self._inputs:
            self._inputs.close()

    def share(self, run: str) -> RunShare:
        probe = self._claim.probe
        return probe.shares.get(run) or RunShare(probe.gpus, probe.hello.procs)

    def has_room(self, run: str) -> bool:
        """A run that has no GPU takes a whole node, unless `job_sweep_parallel` says how many may run."""
        ports, active = [port for port in (self._settings.port, self._settings.link_port) if port], self.active_runs()
        is_one_at_a_time = bool(ports) or not (self.share(run).gpus or self._settings.value("job_sweep_parallel"))
        return not (run in active or (active and is_one_at_a_time)) and all(map(network.is_free, ports))

    def active_runs(self) -> tuple[str, ...]:
        self._earlier = {run: record for run, record in self._earlier.items() if is_kept(record)}
        self._keepers = {run: keeper for run, keeper in self._keepers.items() if keeper.is_active}
        return (*self._earlier, *self._keepers)

    def followed_jobs(self) -> dict[str, NodeView]:
        return {name: each.view() for name, each in self._followed.items()}

    def notices(self) -> Sequence[Notice]:
        return reservations.read()

    def want(self, wanted: Sequence[str], ticket: int) -> None:
        earlier, launch = self._wanting, self._claim.plan.launch
        if not (earlier and earlier.notice.ticket == ticket):
            is_needed = wanted or ticket != notices.FRONT
            self._wanting = self._post(launch.origin, self._settings.name, ticket) if is_needed else None
        if self._wanting:
            self._wanting.want(wanted)
        if earlier and earlier is not self._wanting:
            earlier.close()

    def lock(self, ask: Ask, picked: Sequence[str]) -> bool:
        name = self._settings.name
        self._locks = self._post(ask.launch, sweep.name_of(name, ask.run) if ask.run else name)
        return self._locks.hold(picked)

    def unlock(self) -> None:
        if self._locks:
            self._locks.close()
        self._locks = None

    def _post(self, launch: str, name: str, ticket: int = -1) -> Posting:
        return Posting(launch, name, self._claim.plan.launch.owner, self._settings.engine, ticket)

    def keeper(self, run: str, launch: Launch) -> RealKeeper:
        claim, posting = self._claim, None
        if self._locks and self._locks.notice.tag == notices.tag_of(launch.id):
            posting, self._locks = self._locks, None
        settings = sweep.settings_of(self._settings, run) if run else self._settings
        part = replace(claim.part, settings=settings, is_master=launch.master.host == self._host)
        key = hmac.digest(claim.key.encode(), launch.id.encode(), "sha256").hex()
        is_first = claim.plan.waiting is not None and launch.heals == claim.plan.launch.heals
        claim = replace(claim, part=part, plan=Plan(launch, starts=True), key=key)
        keeper = RealKeeper(self._loop, claim, posting, is_first=is_first)
        self._keepers.update({run: keeper} if run else {})
        return keeper

    def checkup(self, since: float) -> Checkup | None:
        if self._checking and (self._checking.is_done or self._loop.now() > self._checking.deadline):
            self._checkup = self._checking.result or Checkup(gpus=self._gpus, unfit="its check did not finish")
            self._gpus, self._checked_at, self._checking = self._checkup.gpus, self._checking.began, None
        if self._checked_at >= since:
            return self._with_inputs(self._checkup)
        if not (self._checking or self.is_launching):
            self._checking = Child(self._loop, Checkup, self._check, _CHECK_SECONDS)
        return None

    def _with_inputs(self, checkup: Checkup) -> Checkup | None:
        """Only a node that is picked gets the output of `job_after`. If that fails, it is unfit until it has it."""
        if not (self._inputs and (self._locks or self._inputs.problem)):
            return checkup
        return replace(checkup, unfit=checkup.unfit or self._inputs.problem) if self._inputs.gather() else None

    def _check(self) -> Checkup:
        folder, settings, found = self._folder, self._settings, Checkup(gpus=self._gpus)
        try:
            with folder.locked():
                clear_remains(folder)
            found = replace(
                found, attempt=max(folder.attempts(), default=0), is_clear=not processes.tagged(folder.root)
            )
            storage.require_room(folder.root, "job_state_dir")
            storage.require_room(folder.log_root, "job_log_dir")
            devices = gpus.again(list(self._gpus.values()), self._environ, gpus.ignored_by(settings))
            record, port = latest(folder)[0], settings.port or network.free_port([settings.link_port])
            node, follows = network.candidate(self._host, settings.network), record.launch.id if record else ""
            return replace(
                found,
                hello=replace(self._claim.probe.hello, node=node, port=port, follows=follows),
                link_port=settings.link_port or network.free_port([port]),
                gpus={gpu.uuid: gpu for gpu in devices},
            )
        except (Refusal, OSError) as error:
            return replace(found, unfit=cause_of(error, self._host).summary)
