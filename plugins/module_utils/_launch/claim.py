"""Taking a checked node for a launch: end the job that had the name, move the source in, and start the keeper."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
from dataclasses import dataclass, replace
from typing import Dict

from .._engines.registry import engine_for
from .._job.folder import JobFolder, make_private
from .._job.model import Launch, Refusal
from .._job.plan import NodePlan, plan_node
from .._job.record import NodeView, Record
from .._keeper.boot import Boot
from .._keeper.protocol import FENCE, SLACK
from .._keeper.remains import clear_remains
from .._node import gpus, network, processes, snapshot, storage
from .._node.records import end, is_here, latest, record_stop, recorded_view
from .._node.shell import prepare_site
from .._runtimes.registry import runtime_for
from . import notes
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
        settings, folder = self.part.settings, self.part.folder
        _revoke(folder, self._claimable(folder), self.plan)
        with folder.locked(), contextlib.ExitStack() as held, contextlib.ExitStack() as undo:
            earlier = self._claimable(folder)
            if self.part.is_master:
                notes.withdraw(notes.pending(folder, but_for=self.plan.launch.id))
            clear_remains(folder)
            launch = self._numbered(folder)
            site = prepare_site(settings, self.part.host, snapshot.install(folder, settings.source))
            site = replace(site, image=self.probe.image, engine_env=self.probe.engine_env)
            plan = plan_node(settings, launch, site, launch.first_attempt)
            folder.lay_up_reserve()
            make_private(folder.log_dir(plan.attempt))
            os.makedirs(plan.output_dir, exist_ok=True)
            if "PYTHONPYCACHEPREFIX" in plan.env and settings.options.get("pycache_enabled"):
                storage.make_own_folder(plan.env["PYTHONPYCACHEPREFIX"], "pycache_dir")
            runtime_for(settings).equip(plan, folder)
            devices = self._idle_gpus(plan, had_job=earlier is not None)
            listener = self._open_link(plan, held)
            engine = engine_for(plan, folder)
            undo.callback(engine.release, settings, folder)
            launch = engine.equip()
            hold = processes.uptime() + self.plan.hold + SLACK + FENCE if self.plan.hold else self._hold(earlier)
            boot = Boot(settings, launch, site, folder, self.key, self.secrets, listener, hold, devices)
            spawn_keeper(replace(boot, versions=engine_for(plan, folder).versions()))
            undo.pop_all()
        return recorded_view(folder, self.part.host)

    def _claimable(self, folder: JobFolder) -> Record | None:
        """The launch on record must be the one that the plan was made for: of two controllers, one gets here first."""
        earlier = latest(folder)[0]
        if earlier and earlier.scheduled:
            raise Refusal(
                f"{self.part.settings.name} is the name of a Slurm job", "Choose another, or clean that job first."
            )
        follows = self.plan.launch.members[self.plan.launch.hosts.index(self.part.host)].follows
        if (earlier.launch.id if earlier else "") != follows:
            raise Refusal(
                f"another launch or heal of {self.part.settings.name} came first", "See its status, then try again."
            )
        if os.path.exists(folder.stop_marker(self.plan.launch.origin)):
            raise Refusal(f"the job {self.part.settings.name} has been stopped", "Launch it again if it should run.")
        return earlier

    def _numbered(self, folder: JobFolder) -> Launch:
        """The earlier job may have restarted since it was checked, so the master has the last word on the number."""
        free = max(folder.attempts(), default=0) + 1
        if self.part.host == self.plan.launch.master.host:
            return replace(self.plan.launch, first_attempt=max(self.plan.launch.first_attempt, free))
        if free > self.plan.launch.first_attempt:
            raise Refusal(f"attempt {free - 1} began there during this launch", "Launch again.")
        return self.plan.launch

    def _idle_gpus(self, plan: NodePlan, *, had_job: bool) -> tuple[gpus.Gpu, ...]:
        if had_job and not self.part.force:
            processes.wait_until(lambda: not any(gpu.pids for gpu in gpus.of_job(plan.environ)), _GPU_SECONDS)
        devices = gpus.of_job(plan.environ)
        if not self.part.force:
            gpus.require_idle(devices)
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

    def _hold(self, earlier: Record | None) -> float:
        """Until when ranks of the earlier launch may live on a machine that this launch does not reach."""
        if earlier is None:
            return 0
        final = earlier.outcome if earlier.outcome and earlier.outcome.final else None
        doubted = set(self.plan.doubted) & set(final.unconfirmed if final else earlier.launch.hosts)
        moved = earlier.machine.name != processes.this_machine().name and not final
        if not doubted and not moved:
            return 0
        since = earlier.ended_uptime if final and is_here(earlier) else None
        return (since or processes.uptime()) + earlier.settings.lease + SLACK + FENCE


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
    if earlier:
        end(earlier, signal.SIGUSR1 if plan.replace else signal.SIGTERM)
