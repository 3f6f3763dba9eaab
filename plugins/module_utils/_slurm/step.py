"""One attempt as the batch script sees it: a run of srun, whose agents the gang's rules direct."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from typing import Callable, Sequence

from .._job import addressing
from .._job.model import Cause, Kind, Launch, Member, NodeStatus, Outcome, Refusal, State
from .._keeper.coordinator.gang import Gang
from .._keeper.loop import Loop
from .._keeper.protocol import Step, Weight
from .submission import Submission
from .wire import PULSE, AwakeClock, Down, Halt, Hello, Inbox, Unpacker, Up, pack_down

# Only a short cut: an agent that has gone silent is found without it, after job_lease.
_TASK_LOST = re.compile(r"srun: error: (?:Node failure on (\S+)|(\S+): task [0-9]+: (.*))")
_LINES_KEPT = 20
_EXIT_SECONDS = 10


class JobStep:
    def __init__(
        self, loop: Loop, submission: Submission, attempt: int, srun: Sequence[str], hosts: Callable[[], list[str]]
    ) -> None:
        self._submission, self._attempt, self._hosts = submission, attempt, hosts
        self._size = int(os.environ["SLURM_JOB_NUM_NODES"])
        self._srun = subprocess.Popen(srun, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if not (self._srun.stdin and self._srun.stdout):
            raise AssertionError("srun was given pipes")
        self._pipe, self._inbox = self._srun.stdin, Inbox(loop, self._srun.stdout)
        os.set_blocking(self._pipe.fileno(), False)
        self._unpacker, self._clock = Unpacker(), AwakeClock()
        self._hellos: dict[int, Hello] = {}
        self.versions: dict[str, str] = {}
        self._said: list[str] = []
        self._gang: Gang | None = None
        self._told: Down | None = None
        self._told_at = 0.0
        self._unsent = b""
        self._halt: Halt | None = None
        self.launch: Launch = replace(submission.launch, first_attempt=attempt)
        self.outcome: Outcome | None = None
        self.fatal: Cause | None = None
        self.signal = 0
        """One that an agent has received."""

    @property
    def interrupted(self) -> bool:
        return self._halt is not None

    @property
    def settled(self) -> bool:
        return self._gang is not None and self._gang.order.settled

    @property
    def nodes(self) -> tuple[NodeStatus, ...]:
        return self._gang.nodes if self._gang else ()

    def interrupt(self, number: int, grace: float) -> None:
        """An attempt that is already ending keeps its own cause. A later call can only shorten the grace."""
        if self._halt:
            self._halt = replace(self._halt, grace=min(grace, self._halt.grace))
        elif self.outcome is None and (self._gang is None or self._gang.order.step < Step.HALT):
            self._halt = Halt(number, grace)

    def listen(self) -> None:
        now = self._clock.now()
        for line in self._inbox.lines():
            found = self._unpacker.feed(line)
            if isinstance(found, str):
                self._pass_on(found)
            else:
                self._hear(*found, now)

    def direct(self) -> None:
        now = self._clock.now()
        if self._gang is None and self.outcome is None:
            try:
                self._gather(now)
            except Refusal as refusal:
                self.outcome = Outcome(State.FAILED, replace(refusal.cause, kind=Kind.START))
        if self._gang:
            order = self._gang.decide(now)
            self._tell(Down(order, None, self._halt), now)
            self.outcome = self.outcome or order.outcome
            if self.outcome is None and self._inbox.closed:
                summary = f"srun ended before the ranks did ({self._last_words})"
                self.outcome = Outcome(State.LOST, Cause(Kind.LOST, summary, detail="".join(self._said)))

    def close(self) -> None:
        """The agents leave when their input ends. srun kills those that do not."""
        with contextlib.suppress(OSError):
            self._pipe.close()
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._srun.wait(_EXIT_SECONDS)
            self._srun.send_signal(number)
        self.listen()

    @property
    def _last_words(self) -> str:
        return self._said[0].strip()[:300] if self._said else "it said nothing"

    def _pass_on(self, text: str) -> None:
        if not text:
            return
        with contextlib.suppress(OSError):
            os.write(sys.stdout.fileno(), text.encode())
        self._said = [*self._said, text][-_LINES_KEPT:]
        lost = _TASK_LOST.match(text)
        host = lost and (lost.group(1) or lost.group(2))
        if lost and host and self._gang and host in self.launch.hosts:
            self._gang.lose(host, f"its task ended: {lost.group(3)}" if lost.group(3) else "the node failed")

    def _hear(self, task: int, message: Up, now: float) -> None:
        self.signal = self.signal or message.signal
        if message.hello:
            self._hellos[task] = message.hello
        elif self._gang:
            self._gang.beat(self._hellos[task].node.host, self._attempt, message.progress, now)
            if message.report:
                self._gang.hear(message.report, message.clock, now)
                failure = message.report.failure
                self.fatal = self.fatal or (failure.cause if failure and failure.weight is Weight.FATAL else None)

    def _gather(self, now: float) -> None:
        settings, hellos = self._submission.settings, [self._hellos[task] for task in sorted(self._hellos)]
        problem = next((hello.problem for hello in hellos if hello.problem), None)
        # An agent may spend job_start_timeout on job_setup, again on the venv, and again on its checks.
        patience = 3 * settings.start_timeout
        if self._halt:
            self.outcome = Outcome(State.STOPPED)
        elif problem:
            self.outcome = Outcome(State.FAILED, replace(problem, kind=Kind.START))
        elif len(hellos) >= self._size:
            self._begin(hellos, now)
        elif self._inbox.closed or now > patience:
            absent = [host for host in self._hosts() if host not in {hello.node.host for hello in hellos}]
            raise Refusal(
                f"srun started no agent on {', '.join(absent) or 'some nodes'} ({self._last_words})",
                "Check sbatch_srun_args, and that the compute nodes have sbatch_python and see job_state_dir.",
                host=absent[0] if hellos and absent else None,
                detail="".join(self._said),
            )

    def _begin(self, hellos: Sequence[Hello], now: float) -> None:
        addresses = addressing.choose([hello.node for hello in hellos])
        members = tuple(
            Member(hello.node.host, address.ip, address.interface, hello.procs)
            for hello, address in zip(hellos, addresses)
        )
        if len({member.host for member in members}) < self._size or len(members) > self._size:
            raise Refusal("srun started several tasks on one node", "Take the task count out of sbatch_srun_args.")
        self.launch = replace(self.launch, members=members, port=hellos[0].port)
        self.versions = hellos[0].versions or {}
        # The gang ends after one attempt: what follows depends on earlier allocations too.
        settings = replace(self._submission.settings, max_restarts=0, done_file="", max_continuations=0)
        self._gang = Gang(settings, self.launch, now)
        for member in members:
            self._gang.beat(member.host, self._attempt, 0, now)
        self._tell(Down(self._gang.order, self.launch), now)

    def _tell(self, message: Down, now: float) -> None:
        if message != self._told or (now - self._told_at >= PULSE and not self._unsent):
            self._unsent += pack_down(message)
            self._told, self._told_at = message, now
        with contextlib.suppress(OSError):
            self._unsent = self._unsent[os.write(self._pipe.fileno(), self._unsent) :]
