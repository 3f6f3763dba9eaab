"""The real node under a candidate: its notices, its driver, its records, and the start of a keeper."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Mapping, Sequence

from ..._job import sweep, waiting
from ..._job.folder import JobFolder
from ..._job.model import Cause, Launch, Refusal
from ..._job.notices import Notice
from ..._job.plan import NodePlan
from ..._job.record import NodeView, ProcessId, Record, Waiting
from ..._job.roster import Hello
from ..._node import gpus, journal, network, reservations, snapshot
from ..._node.processes import is_alive, uptime
from ..._node.records import abort, is_kept, latest, recorded_view, runs_in
from ..._node.reservations import Posting
from ..._node.storage import signature as signature_of
from .. import notes
from ..check import cause_of
from ..claim import Claim
from .protocol import Report

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 15.0
"""Between two calls of nvidia-smi, while nothing else changes."""


class Followed:
    """A job of `job_after`. Its records are read again only when they may have changed."""

    def __init__(self, folder: JobFolder, host: str) -> None:
        self._folder, self._view = folder, NodeView(host)
        self._keepers: list[ProcessId | None] = []
        self._signature: object = ()

    def view(self) -> NodeView:
        if any(map(is_alive, self._keepers)):
            return self._view
        signature = signature_of(self._folder.root), signature_of(self._folder.journal_path)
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
    def __init__(self, claim: Claim, queued: Record, environ: Mapping[str, str], posting: Posting, hold: float) -> None:
        """`hold` is the uptime before which no rank may start."""
        self._claim, self._queued, self._environ, self._posting, self._hold = claim, queued, environ, posting, hold
        part, self._terms = claim.part, queued.waiting or Waiting()
        self._folder, self._host, self._settings = part.folder, part.host, queued.settings
        self._is_eligible = part.is_member and len(claim.probe.gpus) >= (self._settings.value("job_gpus_per_node") or 0)
        self._followed = {name: Followed(self._folder.sibling(name), self._host) for name in queued.launch.after}
        records = ((run, latest(part)[0]) for run, part in runs_in(self._folder, queued).items())
        self._active = {run: record for run, record in records if record and not record.waiting}
        self._held: tuple[Posting, Sequence[str]] | None = None
        self._asked: tuple[Sequence[str], float, float] = (), 0, 0
        self._idle: Sequence[str] = ()
        self._obstacles: tuple[str, ...] = ()
        self.obstacles: tuple[str, ...] = ()
        """What keeps the job from GPUs that no other job holds, as of the latest look."""
        self._indexes: dict[str, str] = {}
        """By UUID, to name a GPU once it is gone."""
        self._machine = network.identity()
        self._settled: tuple[str, ...] = ()
        self.is_stopped = False
        self.read_journal()

    def read_journal(self) -> None:
        """At the start, and when a run has been stopped."""
        known, attempts = journal.placements(self._folder), self._terms.attempts
        self._settled = tuple(run for run in attempts if run in known and known[run].attempt >= attempts[run])

    def gpus_for(self, run: str) -> Sequence[str]:
        probe = self._claim.probe
        return (probe.shares[run].gpus if run in probe.shares else probe.gpus) if self._is_eligible else ()

    def notice(self) -> Notice:
        return self._posting.notice

    def notices(self) -> Sequence[Notice]:
        return reservations.read()

    def want(self, wanted: Sequence[str]) -> None:
        self._posting.want(wanted)

    def unused(self, free: Sequence[str]) -> Sequence[str]:
        asked, at, pause = self._asked
        if free != asked or uptime() >= at + pause:
            try:
                devices = self._devices(free)
                self._obstacles = tuple(filter(None, map(gpus.obstacle, devices)))
            except Refusal as refusal:
                devices, self._obstacles = (), (refusal.cause.summary,)
            self._idle = [gpu.uuid for gpu in devices if not gpus.obstacle(gpu)]
            self._asked = free, uptime(), min(2 * pause, _LONGEST_PAUSE) if free == asked else _FIRST_PAUSE
        self.obstacles = self._obstacles
        return self._idle

    def has_room(self, run: str, active: Sequence[str]) -> bool:
        """A run that has no GPU takes a whole node, unless `job_sweep_parallel` says how many may run."""
        ports = [port for port in (self._settings.port, self._settings.link_port) if port]
        is_one_at_a_time = bool(ports) or not (self.gpus_for(run) or self._settings.value("job_sweep_parallel"))
        return not (active and is_one_at_a_time) and all(map(network.is_free, ports))

    def observe(self) -> Report:
        self._active = {run: record for run, record in self._active.items() if is_kept(record)}
        self.obstacles = ()
        return Report(
            is_eligible=self._is_eligible,
            machine=self._machine,
            active=tuple(self._active),
            settled=self._settled,
            after={name: each.view() for name, each in self._followed.items()},
            stop=self.is_stopped,
        )

    def hold(self, run: str, picked: Sequence[str]) -> tuple[Hello, int] | None:
        queued, settings, is_forced = self._queued, self._settings, self._claim.part.force
        launch = waiting.launch_of(queued.launch, run, 0)
        name = sweep.name_of(settings.name, run) if run else settings.name
        posting, self._asked = Posting(launch.id, name, launch.owner, settings.engine), ((), 0, 0)
        self._held = posting, picked
        with contextlib.suppress(Refusal, OSError):
            devices = gpus.working(self._devices(picked))
            is_free = posting.hold(picked) and not any(gpu.holders for gpu in devices)
            if is_free or (is_forced and not self._terms.is_patient):
                port, probe = settings.port or network.free_port([settings.link_port]), self._claim.probe
                hello = replace(
                    probe.hello,
                    node=network.candidate(self._host, settings.network),
                    procs=probe.shares[run].procs if run in probe.shares else probe.hello.procs,
                    port=port,
                    gpus=tuple(gpu.label for gpu in devices) if settings.value("job_gpus_per_node") else None,
                )
                return hello, settings.link_port or network.free_port([port])
        return None

    def start(self, run: str, launch: Launch) -> Launch | Cause:
        settings = sweep.settings_of(self._settings, run) if run else self._settings
        part = replace(self._claim.part, settings=settings, is_master=launch.master.host == self._host)
        claim = replace(self._claim, part=part, plan=replace(self._claim.plan, launch=launch))
        try:
            if self._held is None:
                raise Refusal("the node had let its GPUs go", waiting.AGAIN)
            posting, picked = self._held
            with part.folder.locked():
                claim.require_vacant()
                if run:
                    snapshot.copy(self._folder.source, part.folder, settings.source)
                started = claim.start(posting, self._hold, lambda plan: _take_gpus(claim, plan, posting, picked))
            record = latest(part.folder)[0]
        except (Refusal, OSError) as error:
            return cause_of(error, self._host)
        if run and record:
            self._active[run] = record
        return started

    def undo(self, run: str, launch: Launch, cause: Cause) -> None:
        abort(self._folder.sibling(sweep.name_of(self._settings.name, run)) if run else self._folder, launch.id, cause)

    def release(self) -> None:
        if self._held:
            self._held[0].close()
        self._held = None

    def _devices(self, uuids: Sequence[str]) -> tuple[gpus.Gpu, ...]:
        """Raises Refusal while the driver gives no answer."""
        known = [gpus.Gpu(self._indexes.get(uuid, uuid), uuid) for uuid in uuids]
        devices = gpus.again(known, self._environ, gpus.ignored_by(self._settings))
        self._indexes.update((gpu.uuid, gpu.index) for gpu in devices)
        return devices


def _take_gpus(claim: Claim, plan: NodePlan, posting: Posting, picked: Sequence[str]) -> tuple[gpus.Gpu, ...]:
    """`job_setup` has run again, and may have chosen other GPUs than the job has waited for."""
    devices = gpus.of_job(plan.environ, gpus.ignored_by(plan.settings))
    if {gpu.uuid for gpu in devices} == set(picked):
        return devices
    posting.let_go()
    return claim.take_gpus(plan, posting, None)
