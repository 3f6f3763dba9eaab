"""One attempt on one node: its launcher and its ranks, from their start until no process is left."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import socket
import subprocess
import tempfile
import threading
from dataclasses import dataclass, replace
from typing import IO, Callable, Iterator, Mapping

from ..._engines.registry import engine_for
from ..._job.folder import JobFolder, make_private, write_durably
from ..._job.masking import mask
from ..._job.model import Cause, Kind, NodeStatus, Refusal, State
from ..._job.plan import NodePlan
from ..._job.record import Invocation
from ..._node import processes
from ..logs.collector import Logs
from ..logs.recovery import LogRecovery
from ..logs.stream import Stream
from ..loop import Loop
from ..protocol import Phase, Weight
from . import stall_report
from .failures import FailureJudge
from .rank import Rank
from .staging import Staging

_KILL_SECONDS = 30


@dataclass(frozen=True)
class _Launcher:
    name: str
    process: subprocess.Popen[bytes]
    output: Stream


@contextlib.contextmanager
def _holding(data: bytes) -> Iterator[IO[bytes] | int]:
    """A standard input with this content. It is a nameless file, since a full pipe would block the keeper."""
    if not data:
        yield subprocess.DEVNULL
        return
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file


class Attempt:
    """Each of `prepare`, `run`, `examine`, `halt` and `sweep` may be asked for any number of times."""

    def __init__(
        self,
        loop: Loop,
        plan: NodePlan,
        folder: JobFolder,
        secrets: Mapping[str, str],
        spared: Callable[[], list[int]],
        recovery: LogRecovery | None = None,
    ) -> None:
        self._loop, self._folder, self._secrets, self._spared = loop, folder, secrets, spared
        self.plan, self.engine = plan, engine_for(plan, folder)
        with contextlib.suppress(OSError):  # the logs wait in memory until there is room
            make_private(folder.log_dir(plan.attempt))
        self.logs = Logs(
            loop, plan.settings, folder.node_log(plan.attempt), list(secrets.values()), recovery or LogRecovery()
        )
        self.failures = FailureJudge(plan.site.host, self.logs, self.engine.explain)
        self.suspect: Cause | None = None
        self.invocation = Invocation(workdir=plan.workdir)
        self._listener: socket.socket | None = None
        self._launchers: list[_Launcher] = []
        self._ranks: list[Rank] = []
        self._judged: set[object] = set()
        self._launched = self._running = self._halted = self._sweeping = self._stuck = False
        self._kill_at = math.inf
        self._examination: threading.Event | None = None
        self._killing: threading.Event | None = None
        self._staging = Staging(loop, plan, folder)

    def prepare(self) -> None:
        if not self._staging.over:
            return
        if self.plan is not self._staging.plan:
            self.plan, self.engine = self._staging.plan, engine_for(self._staging.plan, self._folder)
        with self._starting():
            if self._listener is None and not self._halted:
                self._listen()
            if self.engine.starts_early:
                self._launch()

    def run(self) -> None:
        self.prepare()
        self._running = not self._halted or self._running
        with self._starting():
            self._launch()

    def examine(self) -> None:
        self._examination = self._examination or self._loop.aside(self._examine)

    def halt(self, grace: float, now: float, number: int = signal.SIGTERM) -> None:
        self._kill_at = min(self._kill_at, now + grace)
        if not self._halted:
            self._halted = True
            for rank in self._ranks:
                rank.send(signal=number)

    def sweep(self) -> None:
        """Once the ranks are gone, what they left behind gets TERM and the rest of the grace."""
        if self._halted and not self._sweeping and self._ranks_gone:
            self._sweeping = True
            for rank in self._ranks:
                rank.send(leave=True)

    def update(self, now: float) -> None:
        if self._running and not self._halted:
            with self._starting():
                self._release_ranks()
        self._notice_ends(now)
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
            return Phase.READY if self._staging.over else Phase.WAITING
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
        return NodeStatus(self.plan.site.host, node_rank, state, code, log, numbers, self._staging.staged)

    @property
    def _ranks_gone(self) -> bool:
        return all(rank.gone or not rank.released for rank in self._ranks)

    @property
    def _swept(self) -> bool:
        launchers_left = any(launcher.process.poll() is None for launcher in self._launchers)
        closed = all(rank.closed for rank in self._ranks)
        return closed and not (self.engine.ends_by_itself and (launchers_left or self.engine.is_tidying()))

    @contextlib.contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self.failures.note(replace(refusal.cause, kind=Kind.START), Weight.PRIMARY, processes.uptime())
        except OSError as error:
            cause = Cause(Kind.START, f"the ranks could not be started: {error}", remedy="Check that node's disks.")
            self.failures.note(cause, Weight.PRIMARY, processes.uptime())

    def _listen(self) -> None:
        listener = self._listener = socket.socket(socket.AF_UNIX)
        self._loop.watch(listener, lambda: Rank(self._loop, listener.accept()[0], self._admit))
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._folder.socket)
        folder = os.open(self._folder.root, os.O_PATH)
        try:
            listener.bind(f"/proc/self/fd/{folder}/{os.path.basename(self._folder.socket)}")
        finally:
            os.close(folder)
        listener.listen(socket.SOMAXCONN)

    def _launch(self) -> None:
        if self._launched or self._halted:
            return
        self._launched = True
        runtime = self.engine.runtime
        for starter in self.engine.processes():
            if starter.argv not in self.invocation.launchers:
                self.invocation = replace(self.invocation, launchers=(*self.invocation.launchers, starter.argv))
            reader, writer = os.pipe()
            output = self.logs.add(reader, starter.name)
            with open(writer, "wb") as pipe, _holding(starter.input) as given:
                process = subprocess.Popen(
                    starter.argv,
                    stdin=given,
                    stdout=pipe,
                    stderr=pipe,
                    cwd=runtime.start_dir(self.plan),
                    env={**runtime.start_environ(self.plan), **starter.env, processes.TREE_VARIABLE: self._folder.root},
                    start_new_session=True,
                )
            self._launchers.append(_Launcher(starter.name, process, output))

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
            if not rank.released:
                command = self.engine.rank_command()
                self.invocation = replace(self.invocation, rank=command.argv)
                ours = {"PWD": self.plan.workdir, processes.TREE_VARIABLE: self._folder.root}
                rank.send(
                    argv=command.argv,
                    group=command.signal_group,
                    workdir=self.plan.workdir,
                    limits=self.engine.rank_limits(),
                    environ={**self.engine.rank_environ(rank.inherited), **self._secrets, **ours},
                )
                rank.released = True

    def _is_shim(self, launcher: _Launcher) -> bool:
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
        text, suspect = stall_report.examine(examinees, self.plan.environ)
        self.suspect = replace(suspect, host=self.plan.site.host) if suspect else None
        with contextlib.suppress(OSError):
            text = mask(f"{text}\n", self._secrets.values())
            write_durably(self._folder.stall_report(self.plan.attempt), os.fsencode(text))

    def _kill(self) -> None:
        def tree() -> list[processes.Process]:
            # Under mpirun or Docker a shim is not our descendant.
            roots = [rank.shim_pid for rank in self._ranks if not rank.closed]
            below = [process for root in roots for process in processes.descendants(root)]
            return below + processes.descendants(os.getpid(), self._spared()) + processes.tagged(self._folder.root)

        processes.kill_all(tree, 1)
        try:
            self.engine.runtime.release(self.plan.settings, self._folder)
        finally:
            self._stuck = not processes.kill_all(tree, _KILL_SECONDS)

    def _close(self) -> None:
        for rank in self._ranks:
            rank.close()
        if self._listener:
            self._loop.close(self._listener)
        self._staging.release()
        self.logs.close()

    @property
    def children(self) -> list[int]:
        """The pids whose exit status is still wanted."""
        return [launcher.process.pid for launcher in self._launchers if launcher.process.returncode is None]
