"""Runs one node's ranks, under SSH and under Slurm: it reports to the coordinator and follows its order."""

from __future__ import annotations

import math
import signal
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Callable, Protocol

from .._job.model import Cause, Kind, Refusal, State, name_some
from .._job.plan import plan_node
from .._job.roster import Hello, Roster
from .._node import gpus, network, processes
from .boot import Boot
from .health.gpu_watch import GpuWatch
from .logs.recovery import LogRecovery
from .loop import Loop, Poll, Task
from .outputs import Outputs, ProgressFile
from .protocol import BEAT, FILE_SECONDS, SHORT_GRACE, Order, Phase, Report, Step, Weight
from .ranks.attempt import Attempt
from .steward import Steward, path_for_ranks

if TYPE_CHECKING:
    from .ranks.warm.preloader import Preloader

_GPU_SECONDS = 120
_OWNERLESS_SECONDS = 15
"""How long a restart waits for GPU memory that no process holds."""


class Link(Protocol):
    """The way to the coordinator: a TCP connection under SSH, srun's pipes under Slurm."""

    lease_end: float

    def exchange(self, report: Report, progress: int, now: float) -> Order:
        """Pass the report on, and return the latest order. It never blocks."""


class Supervisor:
    def __init__(
        self, loop: Loop, boot: Boot, link: Link, number: int, recovery: LogRecovery, spared: Callable[[], list[int]]
    ) -> None:
        """`number` is the attempt to begin with. `spared` gives the children that are not the job's to kill."""
        self._loop, self._boot, self._link, self._recovery, self._spared = loop, boot, link, recovery, spared
        self.stop = False
        self.abort: Cause | None = None
        self.order = Order(number, Step.GATHER)
        self._told: Report | None = None
        self._moved = False
        self._give_up_at = math.inf
        self._preloader: Preloader | None = None
        if boot.settings.value("job_preload"):
            from .ranks.warm import preloader  # noqa: PLC0415 - a keeper that does not preload stays small

            self._preloader = preloader.Preloader(loop, boot.settings, boot.folder, boot.secrets)
        loop.on_signal(signal.SIGCHLD, lambda: None)
        self._begin(number, None)
        self.outputs = Outputs(loop, self.attempt.plan)
        self.steward = Steward(loop, boot, self.outputs)

    def turn(self) -> float | None:
        """Report, and follow the order. Returns how long the loop may wait, or None when the job has ended here."""
        now = self._loop.now()
        self.attempt.update(now)
        processes.reap_orphans()
        told, report = self._told, self._report(now)
        progress = self.attempt.logs.progress + self._progress_file.changes()
        self._told, self.order = report, self._link.exchange(report, progress, now)
        order = self.order
        if report.phase >= Phase.CLEAR and order.attempt > report.attempt:
            self._begin(order.attempt, order.roster)
        elif report.phase >= Phase.CLEAR and order.step is Step.END:
            return BEAT if self._preloader and not self._preloader.has_ended() else None
        self._follow(order, now)
        # An order may have changed our own state at once, and nothing would wake the loop for that.
        return BEAT if told == report == self._report(now) else 0

    def leave(self) -> list[Task[None]]:
        """Begins to remove the files that say that the job runs."""
        return [self.outputs.remove_markers(), self.steward.leave()]

    def _begin(self, number: int, roster: Roster | None) -> None:
        boot, loop = self._boot, self._loop
        launch = replace(boot.launch, members=roster.members, port=roster.port) if roster else boot.launch
        self._moved |= launch.members != boot.launch.members
        plan = plan_node(boot.settings, launch, boot.site, number)
        self._gpu_watch = watch = GpuWatch(loop, plan, boot.folder, boot.gpus)
        self.attempt = Attempt(
            loop,
            plan,
            boot.folder,
            boot.secrets,
            lambda: self._spared() + watch.pids(),
            self._recovery,
            equip=self._moved,
            preloader=self._preloader,
        )
        self._progress_file = ProgressFile(loop, plan.progress_file)
        self._gpus_held = bool(boot.gpus) and number > launch.first_attempt
        ignore, unasked = gpus.ignored_by(boot.settings), gpus.Held(("nvidia-smi has given no answer",))
        self._gpus = Poll(
            loop, lambda: gpus.still_held(boot.gpus, gpus.again(boot.gpus, plan.environ, ignore)), unasked
        )
        self._begun = loop.now()
        self._closing: Task[dict[str, Any]] | None = None

    def _report(self, now: float) -> Report:
        attempt, phase = self.attempt, self.attempt.phase
        # Ranks wait for the first look at the done file, or a file that they write could count as an old one.
        waits = now < self._boot.hold_until or self._gpus_held or not self.outputs.prepared.is_set()
        if phase is Phase.READY and waits:
            phase = Phase.WAITING
        last_fields: dict[str, Any] = {}
        if phase >= Phase.CLEAR:
            self._closing = self._closing or self._loop.aside(lambda: self._close(attempt))
            if self._closing.is_set():
                last_fields = self._closing.result()
            elif now < self._give_up_at:
                phase = Phase.DONE
        return Report(
            attempt=attempt.plan.attempt,
            phase=phase,
            node=attempt.node,
            failure=attempt.failures.failure,
            examined=attempt.examined,
            suspect=attempt.suspect,
            looks_after_output=self.outputs.looks_after_output,
            shelf=self.steward.shelf(now) if self._boot.settings.has_checkpoints else None,
            stop=self.stop,
            abort=self.abort,
            sightings=attempt.probes.sightings(),
            paused=attempt.door.paused,
            steps=attempt.logs.steps(now),
            **last_fields,
        )

    def _close(self, attempt: Attempt) -> dict[str, Any]:
        """In a thread, once no process is left: collect the results, and what the coordinator needs to go on."""
        has_failed = attempt.node.state is not State.SUCCEEDED and not self.order.last
        gpu_event = self._gpu_watch.finish(has_failed=has_failed)
        attempt.results = attempt.engine.results()
        plan, settings = attempt.plan, self._boot.settings
        port = plan.launch.port
        try:
            if plan.node_rank == 0 and not settings.port and not network.is_free(port):
                port = network.free_port()
            node, member = network.candidate(plan.site.host, settings.network), plan.member
            hello = Hello(node, member.procs, port, member.login, member.follows, member.gpus)
        except (Refusal, OSError):
            hello = None
        is_new, is_old = self.outputs.done_file(plan)
        return {"hello": hello, "done_file": is_new, "old_done_file": is_old, "gpu_event": gpu_event}

    def _follow(self, order: Order, now: float) -> None:
        attempt, grace = self.attempt, self._boot.settings.stop_grace
        self.steward.follow(order.errand, attempt.plan, now)
        if order.checkpoints and order.attempt == attempt.plan.attempt:
            attempt.resume_from(path_for_ranks(attempt.plan, order.checkpoints.resumed))
        if order.halt:
            grace = order.halt.grace
            attempt.halt(grace, now, order.halt.signal, from_slurm=order.halt.from_slurm)
        # A member that joins late may find the gang at a later attempt. It first ends its own.
        step = Step.SWEEP if order.attempt > attempt.plan.attempt else order.step
        if order.hurry or step is Step.END:
            attempt.halt(min(grace, SHORT_GRACE), now)
        elif now > self._link.lease_end:
            cause = Cause(Kind.LOST, "the node's lease ran out", remedy="Check the network, or raise job_lease.")
            attempt.failures.note(cause, Weight.LATE, now)
            attempt.halt(min(grace, SHORT_GRACE), now)
        elif step >= Step.HALT or self.stop or self.abort:
            attempt.halt(grace, now)
        elif step is Step.GATHER:
            attempt.prepare()
            self._await_gpus(now)
        elif self.outputs.remove_markers().is_set():
            attempt.run()
        if step is Step.EXAMINE:
            attempt.examine()
        elif step >= Step.SWEEP:
            attempt.sweep()
        # A job that is ending for good does not wait long for a disk that hangs.
        if self._closing and (order.last or step is Step.END):
            self._give_up_at = min(self._give_up_at, now + FILE_SECONDS)

    def _await_gpus(self, now: float) -> None:
        with self.attempt.starting():
            held = self._gpus.latest() if self._gpus_held else gpus.Held()
            self._gpus_held = bool(held.by_processes) or (held.memory and now - self._begun < _OWNERLESS_SECONDS)
            if self._gpus_held and now - self._begun > _GPU_SECONDS:
                summary = (
                    f"the GPUs were not free {_GPU_SECONDS} s after the last attempt: {name_some(held.by_processes)}"
                )
                remedy = "End that process, or name it in job_gpu_ignore. If it has ended, the GPU may need a reset."
                raise Refusal(summary, remedy)
