"""One attempt on one node: its launcher and its ranks, from their start until no process is left."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import socket
import threading
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping

from ..._job import credentials
from ..._job.folder import JobFolder, write_durably
from ..._job.masking import mask
from ..._job.model import Cause, Kind, NodeStatus, Refusal, State
from ..._job.plan import NodePlan
from ..._job.record import Invocation
from ..._launchers.base import Engine
from ..._node import processes
from ..health.probes import Probes
from ..logs.collector import Logs
from ..logs.recovery import LogRecovery
from ..loop import Loop, Poll, Task
from ..protocol import Phase, Weight
from . import stall_report
from .diagnosis import diagnose_silent
from .door import Door
from .failures import FailureJudge
from .rank import Rank
from .startup import Launcher, Startup

if TYPE_CHECKING:
    from .warm.preloader import Preloader

_KILL_SECONDS = 30


class Attempt:
    """Each of `prepare`, `run`, `examine`, `halt` and `sweep` may be called any number of times, and none blocks."""

    def __init__(  # noqa: PLR0913 - the last two are named
        self,
        loop: Loop,
        plan: NodePlan,
        folder: JobFolder,
        secrets: Mapping[str, str],
        spared: Callable[[], list[int]],
        recovery: LogRecovery,
        *,
        equip: bool = False,
        preloader: Preloader | None = None,
    ) -> None:
        """With `equip`, the engine lays out its files again, as it must after an address has changed."""
        self._loop, self._folder, self._secrets = loop, folder, secrets
        self._startup, self._preloader = Startup(plan, folder), preloader
        self._masked = credentials.to_mask(secrets, plan.site.environ)
        self.logs = Logs(loop, plan.settings, folder.node_log(plan.attempt), self._masked, recovery)
        self.probes = Probes(loop, plan, folder, self._masked)
        self.door = Door(loop, plan, folder, self._masked, self._first_started)
        self._spared: Callable[[], list[int]] = lambda: [*spared(), *self.logs.patterns.pids()]
        self.failures = FailureJudge(self.engine, self.logs, self.probes.stacks)
        self.suspect: Cause | None = None
        self.results: dict[str, Any] = {}
        self._listener: socket.socket | None = None
        self._launchers = self._startup.launchers
        self._ranks: list[Rank] = []
        self._rank_argv: tuple[str, ...] = ()
        self._start_messages: dict[Rank, Task[dict[str, Any]]] = {}
        self._judged: set[object] = set()
        self._running = self._halted = self._sweeping = self._stuck = False
        self._kill_at = math.inf
        self._tidying = Poll(loop, self.engine.is_tidying, True)
        self._closed = threading.Event()
        self._launching: Task[None] | None = None
        self._examination: Task[None] | None = None
        self._killing: Task[None] | None = None
        self._preparing = loop.aside(lambda: self._startup.prepare(equip=equip))

    @property
    def plan(self) -> NodePlan:
        return self._startup.plan

    @property
    def engine(self) -> Engine:
        return self._startup.engine

    @property
    def invocation(self) -> Invocation:
        launchers = dict.fromkeys(starter.argv for starter in self._startup.starters)
        return Invocation(tuple(launchers), self._rank_argv, self.plan.workdir)

    def prepare(self) -> None:
        # A launcher would give up on a node that stages for longer than its rendezvous waits.
        if self._preloader or (self.engine.starts_early and not self.plan.stage_source):
            self._launch()

    def resume_from(self, checkpoint: str) -> None:
        if self._listener:
            self._startup.resume_from(checkpoint)

    def run(self) -> None:
        self._running = not self._halted or self._running
        self._launch()

    def examine(self) -> None:
        self._examination = self._examination or self._loop.aside(self._examine)

    def halt(self, grace: float, now: float, number: int = signal.SIGTERM, *, from_slurm: bool = False) -> None:
        self._kill_at = min(self._kill_at, now + grace)
        if not self._halted:
            self._halted = self._startup.cancelled = True
            self.door.close_soon(now)
            for rank in self._ranks:
                rank.send(signal=number, from_slurm=from_slurm)

    def sweep(self) -> None:
        """Once the ranks are gone, what they left behind gets TERM and the rest of the grace."""
        if self._halted and not self._sweeping and self._ranks_gone:
            self._sweeping = True
            for rank in self._ranks:
                rank.send(leave=True)

    def update(self, now: float) -> None:
        with self.starting():
            self._listen()
            if self._launching and self._launching.is_set() and not self._halted:
                self._launching.result()
            if self._running and not self._halted:
                self._release_ranks()
        for rank in self._ranks:
            rank.flush()
        self._notice_ends(now)
        if at_breakpoint := self.door.update(now):
            self.failures.note(at_breakpoint, Weight.FATAL, now)
        self.failures.update(now)
        if self._killing is None and (now >= self._kill_at or (self._sweeping and self._swept)):
            for rank in self._ranks:
                if rank.released and rank.exit_code is None:
                    rank.exit_code, rank.told = -signal.SIGKILL, True
            self._killing = self._loop.aside(self._kill)
        if self._killing and self._killing.is_set():
            self._close()

    @property
    def phase(self) -> Phase:
        undecided = self.failures.undecided
        if self._killing and self._killing.is_set() and self.logs.closed.is_set() and not undecided:
            return Phase.STUCK if self._stuck else Phase.CLEAR
        all_started = sum(rank.started for rank in self._ranks) == self.engine.local_ranks
        if (self._halted or (self._running and all_started)) and self._ranks_gone and not undecided:
            return Phase.DONE
        if not self._running:
            imports = self._preloader and not (self._launching and self._launching.is_set())
            return Phase.READY if self._listener and not imports else Phase.WAITING
        return Phase.RUNNING if all_started else Phase.STARTING

    @property
    def examined(self) -> bool:
        return self._examination is not None and self._examination.is_set()

    @property
    def node(self) -> NodeStatus:
        ranks, failure = self._ranks, self.failures.failure
        codes = [rank.exit_code for rank in ranks if rank.exit_code is not None]
        clean = [rank for rank in ranks if rank.exit_code == 0 and not rank.told and not rank.outside_signal]
        state, code = State.RUNNING if self._running else State.PENDING, None
        if self.phase >= Phase.DONE:
            state, code = State.STOPPED, next(filter(None, codes), 0 if codes else None)
            if failure and failure.weight is not Weight.LATE:
                state, code = State.FAILED, failure.cause.exit_code or code
            elif self._running and len(clean) == self.engine.local_ranks:
                state = State.SUCCEEDED
        node_rank = ranks[0].node_rank if ranks else self.plan.node_rank
        numbers = tuple(sorted(rank.number for rank in ranks))
        log = self._folder.node_log(self.plan.attempt)
        return NodeStatus(self.plan.site.host, node_rank, state, code, log, numbers, self._startup.staged)

    @property
    def _ranks_gone(self) -> bool:
        return all(rank.gone or not rank.released for rank in self._ranks)

    @property
    def _swept(self) -> bool:
        launchers_left = any(launcher.process.poll() is None for launcher in self._launchers)
        closed = all(rank.closed for rank in self._ranks)
        return closed and not (self.engine.ends_by_itself and (launchers_left or self._tidying.latest()))

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """A Refusal or an OSError inside this block is a failure to start."""
        try:
            yield
        except Refusal as refusal:
            self.failures.note(replace(refusal.cause, kind=Kind.START), Weight.PRIMARY, self._loop.now())
        except OSError as error:
            cause = Cause(Kind.START, f"the ranks could not be started: {error}", remedy="Check that node's disks.")
            self.failures.note(cause, Weight.PRIMARY, self._loop.now())

    def _listen(self) -> None:
        listener = self._preparing.result() if self._preparing.is_set() and not self._listener else None
        if listener:
            self._listener = listener
            self._loop.watch(listener, lambda: Rank(self._loop, listener.accept()[0], self._admit))

    def _launch(self) -> None:
        if self._listener and not self._launching and not self._halted:
            # The thread stays: it owns the launchers' exit codes, and Apptainer asks to be killed when it ends.
            self._launching = self._loop.aside(self._start_shims, stay_until=self._closed)

    def _start_shims(self) -> None:
        if not (self._preloader and self._preloader.start_shims(self._startup, self.logs)):
            self._startup.launch(self.logs)

    def _admit(self, rank: Rank, pipe: int) -> None:
        if self._halted or len(self._ranks) >= self.engine.local_ranks:
            os.close(pipe)
            rank.send(leave=True)
            return
        rank.number, rank.node_rank = self.engine.identify(rank.inherited)
        path = self._folder.rank_log(self.plan.attempt, rank.number)
        rank.output = self.logs.add(pipe, f"rank {rank.number}", rank.number, path)
        self._ranks.append(rank)

    def _release_ranks(self) -> None:
        for rank in self._ranks:
            if rank not in self._start_messages:
                compose = partial(self._startup.start_message, rank.inherited, self._secrets)
                self._start_messages[rank] = self._loop.aside(compose)
            if not rank.released and self._start_messages[rank].is_set():
                message = self._start_messages[rank].result()
                rank.send(**message)
                rank.released = True
                self._rank_argv = credentials.masked_words(message["argv"], self.plan.site.environ)

    def _first_started(self) -> tuple[Rank, Mapping[str, Any]] | None:
        """A shim stays after its rank has ended."""
        ranks = [rank for rank in self._ranks if rank.started and not (rank.closed or self._sweeping)]
        first = min(ranks, key=lambda rank: rank.number, default=None)
        return (first, self._start_messages[first].result()) if first else None

    def _is_shim(self, launcher: Launcher) -> bool:
        """A shim that was started directly is a rank, and is judged as one."""
        return any(rank.shim_pid == launcher.process.pid for rank in self._ranks)

    def _notice_ends(self, now: float) -> None:
        for launcher in self._launchers:
            code = launcher.process.poll()
            if code is not None and launcher not in self._judged and not self._halted and not self._is_shim(launcher):
                self._judged.add(launcher)
                self.failures.launcher_ended(launcher.name, code, launcher.output, bool(self._ranks), now)
        for rank in self._ranks:
            ended = rank.exit_code is not None or (rank.closed and not self._halted)
            if ended and rank not in self._judged:
                self._judged.add(rank)
                self.failures.rank_ended(rank, now)

    def _examine(self) -> None:
        examinees = [
            stall_report.Examinee(
                f"rank {rank.number}", rank.number, [p.id.pid for p in processes.descendants(rank.shim_pid)]
            )
            for rank in self._ranks
        ]
        examinees += [
            stall_report.Examinee(f"the shim of rank {rank.number}", None, [rank.shim_pid]) for rank in self._ranks
        ]
        launchers = [launcher for launcher in self._launchers if not self._is_shim(launcher)]
        examinees += [stall_report.Examinee(launcher.name, None, [launcher.process.pid]) for launcher in launchers]
        text, suspect = stall_report.examine(examinees, self.probes.stacks(), self.plan.environ)
        for rank in self._ranks:
            hung = diagnose_silent(f"rank {rank.number}", rank.output.tail) if rank.output and not rank.gone else None
            suspect = suspect or (hung and replace(hung, rank=rank.number))
        self.suspect = replace(suspect, host=self.plan.site.host) if suspect else None
        with contextlib.suppress(OSError):
            text = mask(f"{text}\n", self._masked)
            write_durably(self._folder.stall_report(self.plan.attempt), os.fsencode(text))

    def _kill(self) -> None:
        def tree() -> list[processes.Process]:
            # Under mpirun or Docker a shim is not our descendant.
            roots = [rank.shim_pid for rank in self._ranks if not rank.closed]
            below = [process for root in roots for process in processes.descendants(root)]
            others = processes.descendants(os.getpid(), self._spared) + processes.tagged(self._folder.root)
            kept = self._preloader.pids() if self._preloader else ()
            return below + [process for process in others if process.id.pid not in kept]

        def none_left() -> bool:
            starting = self._startup.busy.locked()
            return processes.kill_all(tree, 0) and not starting

        processes.wait_until(none_left, 1)
        try:
            self._startup.release(keeps_container=bool(self._preloader and self._preloader.sweep()))
        finally:
            self._stuck = not processes.wait_until(none_left, _KILL_SECONDS)

    def _close(self) -> None:
        for rank in self._ranks:
            rank.close()
        if self._listener:
            self._loop.close(self._listener)
        self._closed.set()
        self.door.close()
        self.probes.close()
        self.logs.close()
