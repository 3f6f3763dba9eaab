"""Taking a checked node for a launch: end the job that had the name, move the source in, and start the keeper."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
from dataclasses import dataclass, replace
from typing import Dict, Iterator

from .._job.folder import JobFolder, make_private
from .._job.model import Launch, Refusal
from .._job.plan import NodePlan, plan_node
from .._job.record import NodeView, Record
from .._keeper.boot import Boot
from .._keeper.remains import clear_remains
from .._launchers.registry import engine_for
from .._node import gpus, journal, network, processes, reservations, snapshot, standby_file, storage
from .._node.gpus import Gpu
from .._node.records import end, is_kept, latest, record_stop, runs_in, stop_runs
from .._node.reservations import Posting
from .._node.shell import prepare_site
from .._runtimes.registry import runtime_for
from . import notes, recording
from .hold import hold_until
from .model import Part, Plan, Probe
from .spawn import spawn_keeper

_CONNECT_SECONDS = 10
_GPU_SECONDS = 30


@dataclass(frozen=True)
class Claim:
    part: Part
    probe: Probe
    plan: Plan
    key: str
    secrets: Dict[str, str]

    def run(self) -> None:
        settings, launch = self.part.settings, self.plan.launch
        posting = Posting(launch.id, settings.name, launch.owner, settings.engine)
        with contextlib.closing(posting), self.taken() as earlier:
            self._start(posting, self.hold_until(earlier), earlier)

    def follow_on(self, posting: Posting, hold: float, *, is_first: bool) -> None:
        """For an agent: after the job has waited, or else on a node where the earlier launch has ended."""
        folder, settings = self.part.folder, self.part.settings
        with folder.locked():
            earlier = latest(folder)[0] if is_first else self._claimable(folder)
            if is_first and earlier and not earlier.waiting:
                raise Refusal(f"another job is named {settings.name}", "Clean that job, and launch again.")
            self.require_not_stopped()
            if settings.sweep and not self.plan.launch.heals:  # a heal brings the run's own
                snapshot.copy(folder.sibling(settings.sweep).source, folder, settings.source)
            self._start(posting, hold, None if is_first else earlier)

    def _require_left_by_sweep(self) -> None:
        """For a heal of a sweep's run, which the sweep's agents may start again themselves."""
        parent = journal.sweep_of(self.part.folder) if self.part.settings.sweep else None
        if parent and is_kept(parent[1]) and parent[1].waiting and parent[2] in parent[1].waiting.attempts:
            line = journal.placements(parent[0]).get(parent[2])
            if not (line and line.outcome):
                raise Refusal("the sweep may still start this run again", "See its status, or launch the sweep again.")

    @contextlib.contextmanager
    def taken(self) -> Iterator[Record | None]:
        """Inside, the node is locked, and nothing is left of the earlier launch. Yields that launch's record."""
        folder = self.part.folder
        self._require_left_by_sweep()
        _revoke(folder, self._claimable(folder), self.plan)
        with folder.locked():
            earlier = self._claimable(folder)
            if earlier and is_kept(earlier):  # it was waiting, and has started meanwhile
                end(earlier, signal.SIGUSR1 if self.plan.replace else signal.SIGTERM)
            if self.part.is_master:
                notes.withdraw(notes.pending(folder, but_for=self.plan.launch.id))
            clear_remains(folder)
            yield earlier

    def _start(self, posting: Posting, hold: float, earlier: Record | None) -> None:
        """The caller holds the lock. No rank starts before the uptime `hold`."""
        settings, folder, launch = self.part.settings, self.part.folder, self.numbered()
        with contextlib.ExitStack() as held, contextlib.ExitStack() as undo:
            site = prepare_site(settings, self.part.host, snapshot.install(folder, settings.source))
            site = replace(site, image=self.probe.image, engine_env=self.probe.engine_env)
            plan = plan_node(settings, launch, site, launch.first_attempt)
            folder.lay_up_reserve()
            make_private(folder.log_dir(plan.attempt))
            os.makedirs(plan.output_dir, exist_ok=True)
            if "PYTHONPYCACHEPREFIX" in plan.env and settings.options.get("pycache_enabled"):
                storage.make_own_folder(plan.env["PYTHONPYCACHEPREFIX"], "pycache_dir")
            runtime_for(settings).equip(plan, folder)
            devices = self._take_gpus(plan, posting, earlier)
            site = replace(site, gpus=gpus.pinned(devices, plan.environ))
            plan = plan_node(settings, launch, site, launch.first_attempt)
            listener = self._open_link(plan, held)
            engine = engine_for(plan, folder)
            undo.callback(engine.release, settings, folder)
            launch = engine.equip()
            boot = Boot(settings, launch, site, folder, self.key, self.secrets, listener, hold, devices)
            spawn_keeper(replace(boot, versions=engine_for(plan, folder).versions(), reservation=posting.fds))
            undo.pop_all()
        recording.keep(settings, launch, self.part.host, plan, self.secrets)

    def _claimable(self, folder: JobFolder) -> Record | None:
        """The launch on record must be the one that the plan was made for: of two controllers, one gets here first."""
        earlier = latest(folder)[0]
        if earlier and earlier.settings.backend != "ssh":
            raise Refusal(
                f"{self.part.settings.name} is the name of a Slurm job", "Choose another, or clean that job first."
            )
        follows = self.plan.launch.members[self.plan.launch.hosts.index(self.part.host)].follows
        if (earlier.launch.id if earlier else "") != follows:
            raise Refusal(
                f"another launch or heal of {self.part.settings.name} came first", "See its status, then try again."
            )
        self.require_not_stopped()
        return earlier

    def require_not_stopped(self) -> None:
        if os.path.exists(self.part.folder.stop_marker(self.plan.launch.origin)):
            raise Refusal(f"the job {self.part.settings.name} has been stopped", "Launch it again if it should run.")

    def numbered(self) -> Launch:
        """The earlier job may have restarted since it was checked, so the master has the last word on the number."""
        free = max(self.part.folder.attempts(), default=0) + 1
        if self.part.host == self.plan.launch.master.host:
            return replace(self.plan.launch, first_attempt=max(self.plan.launch.first_attempt, free))
        if free > self.plan.launch.first_attempt:
            raise Refusal(f"attempt {free - 1} began there during this launch", "Launch again.")
        return self.plan.launch

    def _take_gpus(self, plan: NodePlan, posting: Posting, earlier: Record | None) -> tuple[Gpu, ...]:
        """The check has looked at the jobs that wait. One that has come since then is later than this launch."""
        ignore = gpus.ignored_by(plan.settings)
        if earlier and not self.part.force:
            processes.wait_until(
                lambda: not any(gpu.holders for gpu in gpus.of_job(plan.environ, ignore)), _GPU_SECONDS
            )
        devices = gpus.working(gpus.of_job(plan.environ, ignore))
        uuids = [gpu.uuid for gpu in devices]
        posting.let_go(but_for=uuids)  # `job_setup` has run again, and may have chosen other GPUs than were locked
        is_ours = posting.hold(uuids)
        if not self.part.force:
            others = [replace(each, wants=()) for each in reservations.read() if each.tag != posting.notice.tag]
            # A rival's notice may be up while it is failing to get the locks.
            reservations.require_free(devices, () if is_ours else others)
            if not is_ours:
                raise Refusal("another launch took the GPUs first", "Launch again, or set job_queue=true to wait.")
        return devices

    def _open_link(self, plan: NodePlan, held: contextlib.ExitStack) -> int | None:
        launch, master = self.plan.launch, self.plan.launch.master
        if plan.node_rank == 0:
            network.require_free(launch.port, "job_port")
            network.require_free(launch.link_port, "job_link_port")
            alone = len(launch.members) == 1
            return None if alone else held.enter_context(network.listen(master.address, launch.link_port)).fileno()
        try:
            socket.create_connection((master.address, launch.link_port), _CONNECT_SECONDS).close()
        except OSError as error:
            raise Refusal(
                f"cannot connect to {master.host} at {network.endpoint(master.address, launch.link_port)}: "
                f"{error.strerror or error}",
                "Open job_port and job_link_port between the nodes, or choose another job_network.",
            ) from None
        return None

    def hold_until(self, earlier: Record | None) -> float:
        return hold_until(self.plan, earlier, processes.this_machine(), processes.uptime())


def vacate(part: Part, plan: Plan, checked: NodeView) -> None:
    """End the launch that the check has seen, or a heal of it, and start nothing."""
    folder, earlier = part.folder, latest(part.folder)[0]
    seen = [each.launch.origin for each in (checked.record, checked.standby) if each]
    if earlier and earlier.launch.origin not in seen:
        raise Refusal(f"another launch of {part.settings.name} came first", "See its status, then try again.")
    _revoke(folder, earlier, plan)
    with folder.locked():
        clear_remains(folder)


def _revoke(folder: JobFolder, earlier: Record | None, plan: Plan) -> None:
    """Outside the lock, since it may take the whole stop grace."""
    if earlier and plan.replace:
        record_stop(folder, earlier)
    standby_file.end(folder, signal.SIGUSR1 if plan.replace else signal.SIGTERM)
    for record in filter(None, (earlier, latest(folder)[0] if plan.only_vacates else None)):  # it may have just started
        end(record, signal.SIGUSR1 if plan.replace else signal.SIGTERM)
    if earlier and plan.replace:
        listed = plan.waiting.attempts if plan.waiting else {}
        stop_runs(part for run, part in runs_in(folder, earlier).items() if run in listed or not listed)
