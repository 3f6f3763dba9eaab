"""Taking a checked node for a launch: end the job that had the name, move the source in, and start the keeper."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
from dataclasses import dataclass, replace
from typing import Callable, Dict, Iterator

from .._job.folder import JobFolder, make_private
from .._job.model import Cause, Launch, Refusal
from .._job.plan import NodePlan, plan_node
from .._job.record import NodeView, Record
from .._keeper.boot import Boot
from .._keeper.remains import clear_remains
from .._launchers.registry import engine_for
from .._node import gpus, network, processes, reservations, snapshot, standby_file, storage
from .._node.gpus import Gpu
from .._node.records import abort_cause, end, is_kept, latest, record_stop, recorded_view, runs_in, stop_runs
from .._node.reservations import Posting
from .._node.shell import prepare_site
from .._runtimes.registry import runtime_for
from . import notes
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

    def run(self) -> NodeView:
        with self.taken() as earlier:
            self._post_and_start(earlier, self.hold_until(earlier))
        return recorded_view(self.part.folder, self.part.host)

    def follow_on(self, hold: float) -> None:
        """For a standby, on a node where the earlier launch has ended."""
        with self.part.folder.locked():
            self._post_and_start(self._claimable(self.part.folder), hold)

    def _post_and_start(self, earlier: Record | None, hold: float) -> None:
        settings, launch = self.part.settings, self.plan.launch
        with contextlib.closing(Posting(launch.id, settings.name, launch.owner, settings.engine)) as posting:
            self.start(posting, hold, lambda plan: self.take_gpus(plan, posting, earlier))

    @contextlib.contextmanager
    def taken(self) -> Iterator[Record | None]:
        """Inside, the node is locked, and nothing is left of the earlier launch. Yields that launch's record."""
        folder = self.part.folder
        _revoke(folder, self._claimable(folder), self.plan)
        with folder.locked():
            earlier = self._claimable(folder)
            if earlier and is_kept(earlier):  # it was waiting, and has started meanwhile
                end(earlier, signal.SIGUSR1 if self.plan.replace else signal.SIGTERM)
            if self.part.is_master:
                notes.withdraw(notes.pending(folder, but_for=self.plan.launch.id))
            clear_remains(folder)
            yield earlier

    def require_vacant(self) -> None:
        """For a job that has waited, in place of `taken`. The caller holds the lock."""
        record = latest(self.part.folder)[0]
        if record and not record.waiting:
            raise Refusal(f"another job is named {self.part.settings.name}", "Clean that job, and launch again.")
        self.require_not_stopped()

    def start(self, posting: Posting, hold: float, take_gpus: Callable[[NodePlan], tuple[Gpu, ...]]) -> Launch:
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
            devices = take_gpus(plan)
            site = replace(site, gpus=gpus.pinned(devices, plan.environ))
            plan = plan_node(settings, launch, site, launch.first_attempt)
            listener = self._open_link(plan, held)
            engine = engine_for(plan, folder)
            undo.callback(engine.release, settings, folder)
            launch = engine.equip()
            boot = Boot(settings, launch, site, folder, self.key, self.secrets, listener, hold, devices)
            spawn_keeper(replace(boot, versions=engine_for(plan, folder).versions(), reservation=posting.fds))
            undo.pop_all()
        return launch

    def given_up_for(self) -> Cause | None:
        """Why the launch was given up, unless it has been stopped."""
        return abort_cause(self.part.folder, self.plan.launch)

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

    def take_gpus(self, plan: NodePlan, posting: Posting, earlier: Record | None) -> tuple[Gpu, ...]:
        """The check has looked at the jobs that wait. One that has come since then is later than this launch."""
        ignore = gpus.ignored_by(plan.settings)
        if earlier and not self.part.force:
            processes.wait_until(
                lambda: not any(gpu.holders for gpu in gpus.of_job(plan.environ, ignore)), _GPU_SECONDS
            )
        devices = gpus.working(gpus.of_job(plan.environ, ignore))
        is_ours = posting.hold([gpu.uuid for gpu in devices])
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


def vacate(part: Part, plan: Plan) -> NodeView:
    """End the earlier launch on a host that the new one does not use."""
    folder = part.folder
    _revoke(folder, latest(folder)[0], plan)
    with folder.locked():
        clear_remains(folder)
    return recorded_view(folder, part.host)


def _revoke(folder: JobFolder, earlier: Record | None, plan: Plan) -> None:
    """Outside the lock, since it may take the whole stop grace."""
    if earlier and plan.replace:
        record_stop(folder, earlier)
    standby_file.end(folder, signal.SIGUSR1 if plan.replace else signal.SIGTERM)
    if earlier:
        end(earlier, signal.SIGUSR1 if plan.replace else signal.SIGTERM)
    if earlier and plan.replace:
        listed = plan.waiting.attempts if plan.waiting else {}
        stop_runs(part for run, part in runs_in(folder, earlier).items() if run in listed or not listed)
