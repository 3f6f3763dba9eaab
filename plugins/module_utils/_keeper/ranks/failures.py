"""Turns what happens to a node's processes into the one failure that the node reports."""

from __future__ import annotations

import signal
from dataclasses import replace
from typing import Callable

from ..._job import left_out
from ..._job.health import Stack
from ..._job.model import Cause, Kind
from ..._launchers.base import Engine
from ..logs.collector import Logs
from ..logs.stream import Stream
from ..protocol import Failure, Weight
from .diagnosis import diagnose, diagnose_halted, mentions_term, oom_kills
from .rank import Rank

_OOM_WINDOW = 5.0
_AWAIT_OUTPUT = 5.0


class FailureJudge:
    def __init__(self, engine: Engine, logs: Logs, stacks: Callable[[], list[Stack]]) -> None:
        self._stacks = stacks
        self._engine, self._logs, self._host = engine, logs, engine.plan.site.host
        self._pending: list[tuple[int, float, Callable[[], None]]] = []
        self._oom_counts = [oom_kills()] * 2
        self._next_count = 0.0
        self.failure: Failure | None = None

    @property
    def undecided(self) -> bool:
        """Something has ended whose last words have not been read yet."""
        return bool(self._pending)

    def note(self, cause: Cause, weight: Weight, at: float) -> None:
        plan = self._engine.plan
        cause = left_out.explained(cause, plan.settings.left_out, plan.site.source_dir, plan.workdir)
        failure = Failure(replace(cause, host=cause.host or self._host), weight, at)
        if self.failure is None or failure.precedence > self.failure.precedence:
            self.failure = failure

    def rank_ended(self, rank: Rank, now: float) -> None:
        self._pending.append((self._logs.catch_up(), now, lambda: self._judge_rank(rank, now)))

    def launcher_ended(self, name: str, code: int, output: Stream, started: bool, now: float) -> None:
        def judge() -> None:
            cause, weight = diagnose(name, code, output.tail, oom_killed=self._oom_killed())
            if not started and code >= 0:
                cause = replace(cause, kind=Kind.START, remedy=f"It started no rank. See the node's log for {name}.")
            self.note(self._engine.explain(cause, output.tail), weight, now)

        self._pending.append((self._logs.catch_up(), now, judge))

    def update(self, now: float) -> None:
        while self._pending and (self._logs.has_read(self._pending[0][0]) or now - self._pending[0][1] > _AWAIT_OUTPUT):
            self._pending.pop(0)[2]()
        if self._logs.fatal:
            rank, line = self._logs.fatal
            summary = f"rank {rank} printed a line that matches job_fatal_patterns: {line.strip()[:300]}"
            remedy = "Such a job is not restarted. Fix it and launch again."
            self.note(Cause(Kind.FATAL, summary, rank=rank, remedy=remedy), Weight.FATAL, now)
        if now >= self._next_count:
            self._oom_counts, self._next_count = [self._oom_counts[1], oom_kills()], now + _OOM_WINDOW

    def _oom_killed(self) -> bool:
        return oom_kills() > self._oom_counts[0]

    def _judge_rank(self, rank: Rank, at: float) -> None:
        who, output = f"rank {rank.number}", rank.output.tail if rank.output else ""
        cause: Cause | None
        if rank.start_error:
            remedy = "Check job_command, the program's #! line and job_ulimits."
            cause = Cause(Kind.START, f"{who} could not be started: {rank.start_error}", remedy=remedy)
            weight = Weight.PRIMARY
        elif rank.told:
            cause, weight = diagnose_halted(who, output), Weight.LATE
        elif rank.exit_code == 0 and not rank.outside_signal:
            if self._engine.plan.done_file or not mentions_term(output):
                return
            remedy = "Find out who sent it. Set job_done_file, and the job goes on after such an exit."
            summary = f"{who} got SIGTERM from outside, and exited with 0"
            cause, weight = Cause(Kind.SIGNAL, summary, exit_code=-signal.SIGTERM, remedy=remedy), Weight.PRIMARY
        else:
            # A shim that is killed takes its rank with it, and cannot say so.
            code = -rank.outside_signal or rank.exit_code or -signal.SIGKILL
            seen = next((stack.frames for stack in self._stacks() if stack.rank == rank.number), ())
            output = output.replace(f'  File "{self._engine.plan.workdir}/', '  File "') if code < 0 else output
            cause, weight = diagnose(who, code, output, oom_killed=self._oom_killed(), last_seen=seen)
            if rank.outside_signal and self._engine.signals_ranks:
                weight = Weight.LATE  # its launcher may only have reacted to a failure elsewhere
            elif code in self._engine.peer_loss_codes:
                weight = Weight.COLLATERAL
        if cause:
            self.note(replace(cause, rank=rank.number), weight, at)
