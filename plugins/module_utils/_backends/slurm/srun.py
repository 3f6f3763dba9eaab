"""One attempt as the batch script sees it: a run of srun, whose tasks report to a `Gang`.

With `job_preload` the tasks hold the warm processes, so after a failure they stay for the next attempt.
"""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
from dataclasses import replace
from typing import Callable, Sequence

from ..._job import roster
from ..._job.checkpoint import CheckpointStatus
from ..._job.health import Watched
from ..._job.model import Cause, Kind, Launch, NodeStatus, Outcome, Refusal, State
from ..._keeper.coordinator.gang import Gang
from ..._keeper.loop import Loop, Poll
from ..._keeper.protocol import Halt, Order, Report, Step, Weight
from ..._node.gpus import Gpu
from .submission import Submission
from .wire import PULSE, AwakeClock, Down, Introduction, Pipes, Unpacker, Up, pack_down

# Only a short cut: a task that has gone silent is found without it, after job_lease.
_TASK_LOST = re.compile(r"srun: error: (?:Node failure on (\S+)|(\S+): task [0-9]+: (.*))")
_LINES_KEPT = 20
_EXIT_SECONDS = 10


class Srun:
    def __init__(
        self,
        loop: Loop,
        submission: Submission,
        attempt: int,
        srun: Sequence[str],
        hosts: Callable[[], list[str]],
        gpus: dict[str, tuple[Gpu, ...]],
    ) -> None:
        """`gpus` are the nodes' before the allocation's first attempt. That attempt fills it in."""
        self._submission, self._attempt, self._gpus = submission, attempt, gpus
        self._hosts: Poll[list[str] | None] = Poll(loop, hosts, None)
        self._size = int(os.environ["SLURM_JOB_NUM_NODES"])
        self._srun = subprocess.Popen(srun, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if not (self._srun.stdin and self._srun.stdout):
            raise AssertionError("srun was given pipes")
        self._input, self._pipes = self._srun.stdin, Pipes(loop, self._srun.stdout, self._srun.stdin.fileno())
        self._unpacker, self._clock = Unpacker(), AwakeClock()
        self._introductions: dict[int, Introduction] = {}
        self._reports: dict[int, Report] = {}
        self._moved: roster.Roster | None = None
        """The roster, once it is no longer the one that the tasks began with."""
        self._may_hold = bool(submission.settings.value("job_preload") and submission.settings.max_restarts)
        self.versions: dict[str, str] = {}
        self._said: list[str] = []
        self._unlogged: list[str] = []
        self._logging = Poll(loop, self._log, None)
        self._gang: Gang | None = None
        self._told: Down | None = None
        self._told_at = 0.0
        self._halt: Halt | None = None
        self.launch: Launch = replace(submission.launch, first_attempt=attempt)
        self.outcome: Outcome | None = None
        self.fatal: Cause | None = None
        self.signal = 0
        """One that a node has received."""

    @property
    def interrupted(self) -> bool:
        return self._halt is not None

    @property
    def settled(self) -> bool:
        return self._gang is not None and self._gang.order.settled

    @property
    def watched(self) -> Watched | None:
        return self._gang.watch(self._attempt).watched if self._gang else None

    @property
    def checkpoints(self) -> CheckpointStatus | None:
        return self._gang.order.checkpoints if self._gang else None

    @property
    def nodes(self) -> tuple[NodeStatus, ...]:
        return self._gang.nodes if self._gang else ()

    @property
    def holds_tasks(self) -> bool:
        """The attempt has failed, and its tasks wait to hear whether another follows."""
        has_failed = self.outcome is not None and self.outcome.state is State.FAILED and not self.outcome.unconfirmed
        return self._may_hold and has_failed and self._gang is not None and not (self._halt or self._pipes.closed)

    def resume(self, attempt: int) -> None:
        """Begin the next attempt with the tasks that are held."""
        hello = self._reports[0].hello
        if hello and hello.port != self.launch.port:
            self._moved = roster.Roster(self.launch.members, hello.port)
        self.launch = replace(self.launch, first_attempt=attempt, port=hello.port if hello else self.launch.port)
        self._attempt, self.outcome = attempt, None
        self._form_gang(self._clock.now())

    def dismiss(self) -> None:
        """Tasks that are held get the order to end."""
        if self.holds_tasks:
            self._may_hold = False
            self.direct()

    def interrupt(self, halt: Halt) -> None:
        """An attempt that is already ending keeps its own cause. A later call can only shorten the grace."""
        if self._halt:
            self._halt = replace(self._halt, grace=min(halt.grace, self._halt.grace))
        elif self.outcome is None and (self._gang is None or self._gang.order.step < Step.HALT):
            self._halt = halt

    def listen(self) -> None:
        now = self._clock.now()
        for line in self._pipes.lines():
            found = self._unpacker.feed(line)
            if isinstance(found, str):
                self._pass_on(found)
            else:
                self._hear(*found, now)
        if self._unlogged:
            self._logging.latest()

    def direct(self) -> None:
        now = self._clock.now()
        if self._gang is None and self.outcome is None:
            try:
                self._gather(now)
            except Refusal as refusal:
                self.outcome = Outcome(State.FAILED, replace(refusal.cause, kind=Kind.START))
        if self._gang:
            if self._halt:
                self._gang.interrupt(self._halt)
            order = self._gang.decide(now)
            self.outcome = self.outcome or order.outcome
            told = Order(order.attempt, Step.SWEEP) if self.holds_tasks else replace(order, roster=self._moved)
            self._tell(Down(told), now)
            if self.outcome is None and self._pipes.closed:
                summary = f"srun ended before the ranks did ({self._last_words})"
                self.outcome = Outcome(State.LOST, Cause(Kind.LOST, summary, detail="".join(self._said)))

    def has_ended(self) -> bool:
        """Whether the tasks have left, which they do after `job_teardown`."""
        self.listen()
        self._pipes.send()
        return self._gang is None or self._pipes.closed

    def close(self) -> None:
        """The tasks leave when their input ends. srun kills those that do not."""
        with contextlib.suppress(OSError):
            self._input.close()
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._srun.wait(_EXIT_SECONDS)
            self._srun.send_signal(number)
        self.listen()
        self._log()

    @property
    def _last_words(self) -> str:
        return self._said[0].strip()[:300] if self._said else "it said nothing"

    def _pass_on(self, text: str) -> None:
        if not text:
            return
        self._unlogged.append(text)
        self._said = [*self._said, text][-_LINES_KEPT:]
        lost = _TASK_LOST.match(text)
        host = lost and (lost.group(1) or lost.group(2))
        if lost and host and self._gang and host in self.launch.hosts:
            self._may_hold = False
            self._gang.lose(host, f"its task ended: {lost.group(3)}" if lost.group(3) else "the node failed")

    def _log(self) -> None:
        """Copy srun's own lines to Slurm's output file. That is on the shared filesystem, so it may block."""
        with contextlib.suppress(OSError, IndexError):
            while True:
                os.write(1, self._unlogged.pop(0).encode())

    def _hear(self, task: int, message: Up, now: float) -> None:
        self.signal = self.signal or message.signal
        if message.introduction:
            self._introductions[task] = message.introduction
        elif self._gang:
            if message.report:
                self._reports[task] = message.report
            attempt = self._reports[task].attempt if task in self._reports else self._attempt
            self._gang.beat(self._introductions[task].hello.node.host, attempt, message.progress, now)
            if message.report:
                self._gang.hear(message.report, message.clock, now)
                failure = message.report.failure
                self.fatal = self.fatal or (failure.cause if failure and failure.weight is Weight.FATAL else None)

    def _gather(self, now: float) -> None:
        present = [self._introductions[task] for task in sorted(self._introductions)]
        problem = next((each.problem for each in present if each.problem), None)
        # A node may spend job_start_timeout on job_setup, again on the venv, and again on its checks.
        patience = 3 * self._submission.settings.start_timeout
        if self._halt:
            self.outcome = Outcome(State.STOPPED)
        elif problem:
            self.outcome = Outcome(State.FAILED, replace(problem, kind=Kind.START))
        elif len(present) >= self._size:
            self._begin(present, now)
        elif (self._pipes.closed or now > patience) and (hosts := self._hosts.latest()) is not None:
            absent = [host for host in hosts if host not in {each.hello.node.host for each in present}]
            raise Refusal(
                f"srun started no task on {', '.join(absent) or 'some nodes'} ({self._last_words})",
                "Check sbatch_srun_args, and that the compute nodes have sbatch_python and see job_state_dir.",
                host=absent[0] if present and absent else None,
                detail="".join(self._said),
            )

    def _begin(self, present: Sequence[Introduction], now: float) -> None:
        chosen = roster.make([each.hello for each in present])
        if len({member.host for member in chosen.members}) < self._size or len(present) > self._size:
            raise Refusal("srun started several tasks on one node", "Take the task count out of sbatch_srun_args.")
        self.launch, self.versions = replace(self.launch, members=chosen.members, port=chosen.port), present[0].versions
        self._tell(Down(self._form_gang(now).order, chosen, self._gpus, os.urandom(32).hex()), now)
        for each in present:
            self._gpus.setdefault(each.hello.node.host, each.gpus)

    def _form_gang(self, now: float) -> Gang:
        # The gang ends after one attempt: what follows depends on earlier allocations too.
        settings = replace(self._submission.settings, max_restarts=0, done_file="", max_continuations=0)
        self._gang = Gang(settings, self.launch, now)
        for host in self.launch.hosts:
            self._gang.beat(host, self._attempt, 0, now)
        return self._gang

    def _tell(self, message: Down, now: float) -> None:
        due = message != self._told or (now - self._told_at >= PULSE and not self._pipes.unsent)
        self._pipes.send(pack_down(message) if due else b"")
        if due:
            self._told, self._told_at = message, now
