"""A node's keeper under SSH: the supervisor, plus the link, the record, the alerts and the controller's signals."""

from __future__ import annotations

import os
import signal
import socket
import time
from dataclasses import replace
from typing import Callable

from .._job import credentials
from .._job.goodput import carried_on
from .._job.model import Cause, Kind, Outcome, State
from .._job.record import FORMAT, Earlier, PastAttempt, Record
from .._job.self_healing import goes_to_standbys
from .._job.time_limit import TimeLimit
from .._node import processes
from .._node.records import abort_cause
from .boot import Boot
from .hooks import Hooks
from .link.follower import Follower
from .link.leader import Leader
from .logs.logfile import LogFile
from .logs.recovery import LogRecovery
from .loop import Loop, Task
from .news import STARTED_OVER, News, log_started_over
from .protocol import BEAT, FILE_SECONDS, SLACK, Order, Phase, Step
from .ranks.attempt import Attempt
from .record_writer import RecordWriter
from .supervisor import Supervisor

_TIDY_SECONDS = 15
_LAST_RECORD_SECONDS = 60


class Keeper:
    def __init__(self, loop: Loop, boot: Boot, tell_guardian: Callable[[float], bool], recovery: LogRecovery) -> None:
        self._loop, self._boot, self._tell_guardian, self._recovery = loop, boot, tell_guardian, recovery
        self._hooks = Hooks(boot.folder, boot.secrets)
        self._hook_runs: list[Task[None]] = []
        self._history: list[PastAttempt] = []
        self._asked_to_stop = False
        self._reading_stop: tuple[Task[Cause | None], float] | None = None
        self._leaving = ""
        self._time_limit = TimeLimit(boot.settings, boot.launch.ran)
        self._link: Leader | Follower
        if boot.site.host == boot.launch.master.host:
            listener = None if boot.listener is None else socket.socket(fileno=boot.listener)
            if listener:
                listener.set_inheritable(False)
            self._link = Leader(loop, boot.settings, boot.launch, boot.key, listener)
        else:
            self._link = Follower(loop, boot.settings, boot.launch, boot.key, boot.site.host)
        self._link.handover.read(boot.folder)
        self._earlier: Earlier | None = None
        self._is_master = isinstance(self._link, Leader)
        self._owes_heal_alert = self._is_master and bool(boot.launch.news)
        loop.on_signal(signal.SIGUSR1, lambda: setattr(self, "_asked_to_stop", True))
        loop.on_signal(signal.SIGTERM, lambda: setattr(self, "_leaving", "the keeper was told to terminate"))
        self._supervisor = Supervisor(loop, boot, self._link, boot.launch.first_attempt, recovery, self._hooks.pids)
        self._begin(self._supervisor.attempt)
        boot.folder.claim(self._record)
        self._writer = RecordWriter(loop, boot.folder)

    def run(self) -> None:
        while (pause := self.turn()) is not None:
            self._loop.wait(pause)
        self.record_end()
        self._leave()

    def turn(self) -> float | None:
        """Returns how long the loop may wait, or None when the job has ended here."""
        self._heed_signals()
        self._time_limit.tick(self._loop.now(), has_started=self._supervisor.order.settled)
        self._supervisor.abort = self._supervisor.abort or self._time_limit.cause
        pause, order = self._supervisor.turn(), self._supervisor.order
        if pause is None:
            return None
        if self._supervisor.attempt is not self._attempt:
            self._restart(order)
        self._note(order)
        # The lease binds the ranks. With those gone, the keeper may take its time to record the end.
        rankless = self._attempt.phase >= Phase.DONE
        if not self._tell_guardian(max(self._link.lease_end, self._loop.now() + _TIDY_SECONDS if rankless else 0)):
            self._leaving = "the keeper's guardian was killed"
        return pause

    def _begin(self, attempt: Attempt) -> None:
        self._attempt, plan = attempt, attempt.plan
        self._news = News()
        restarts = self._boot.launch.restarts + sum(past.state is State.FAILED for past in self._history)
        self._record = Record(
            format=FORMAT,
            attempt=plan.attempt,
            launch=replace(plan.launch, restarts=restarts, ran=self._time_limit.noted),
            settings=plan.settings,
            machine=processes.this_machine(),
            node=attempt.node,
            created_at=time.time(),
            nodes=self._link.nodes,
            keeper=processes.identify(os.getpid()),
            guardian=processes.identify(os.getppid()),
            command=credentials.masked_words(plan.command, plan.site.environ),
            versions=self._boot.versions,
            output_dir=plan.output_dir,
            earlier=self._earlier or self._link.handover.earlier,
            held_until=self._boot.hold_until,
            output_shared=self._link.output_shared,
        )

    def _heed_signals(self) -> None:
        if self._asked_to_stop:
            self._asked_to_stop = False
            reading = self._loop.aside(lambda: abort_cause(self._boot.folder, self._boot.launch))
            self._reading_stop = reading, self._loop.now() + FILE_SECONDS
        if self._reading_stop:
            task, deadline = self._reading_stop
            if task.is_set() or self._loop.now() > deadline:
                abort = task.result() if task.is_set() else None
                self._supervisor.stop |= abort is None
                self._supervisor.abort = abort or self._supervisor.abort
        if self._leaving:
            self._link.abandon(self._leaving)

    def _note(self, order: Order) -> None:
        record, node = self._record, self._attempt.node
        if order.attempt != record.attempt:
            return
        running = node.state is not State.PENDING and order.step is Step.RUN
        self._record = replace(
            record,
            launch=replace(record.launch, ran=self._time_limit.noted),
            node=node,
            invocation=self._attempt.invocation,
            nodes=self._link.nodes,
            settled=order.settled and order.step is Step.RUN,
            state=State.RUNNING if order.settled else record.state,
            started_at=record.started_at or (time.time() if running else None),
            output_shared=self._link.output_shared,
            checkpoints=order.checkpoints or record.checkpoints,
            watched=self._link.watched(record.attempt) if self._is_master else None,
            earlier=self._earlier or self._link.handover.earlier,
        )
        if order.step > Step.GATHER:
            self._tell_news(self._record)
        if self._record != record:
            self._writer.put(self._record)

    def _ended(self, outcome: Outcome | None) -> Record:
        outcome = outcome or Outcome(State.LOST, by_master=False)
        cause = outcome.cause
        heard_at = self._link.heard_at(cause.host) if cause and cause.host and cause.kind is Kind.LOST else None
        return replace(
            self._record,
            launch=replace(self._record.launch, ran=self._time_limit.ran),
            node=self._attempt.node,
            invocation=self._attempt.invocation,
            settled=False,
            state=outcome.state,
            outcome=outcome,
            ended_at=time.time(),
            ended_uptime=self._loop.now(),
            extra=self._attempt.results,
            watched=self._link.watched(self._record.attempt),
            lost_at=heard_at and time.time() - (self._loop.now() - heard_at),
        )

    def _restart(self, order: Order) -> None:
        ended = self._ended(order.previous)
        self._tell_news(ended)
        if self._attempt.plan.node_rank == 0 and ended.outcome:
            self._alert("restart", replace(ended, outcome=replace(ended.outcome, final=True)))
        self._history.append(PastAttempt.of(ended))
        self._earlier = carried_on(ended)
        self._begin(self._supervisor.attempt)
        self._writer.put(ended, self._record)

    def record_end(self) -> None:
        outcome = self._supervisor.order.outcome
        record = replace(self._ended(outcome), nodes=self._link.nodes, output_shared=self._link.output_shared)
        record = replace(record, checkpoints=self._supervisor.order.checkpoints or record.checkpoints)
        record = replace(record, fence=self._link.fence if record.settings.is_gang else None)
        self._writer.put(record)
        self._tell_news(record)
        # If the master is gone and left no verdict, the first worker sends the alert.
        speaks = self._attempt.plan.node_rank == (0 if outcome and outcome.by_master else 1)
        if speaks and not goes_to_standbys(record, record.state, outcome.cause if outcome else None):
            self._alert("end", record)
        if self._boot.settings.teardown_seconds:
            self._hook_runs.append(self._loop.aside(lambda: self._hooks.tear_down(self._attempt.plan, record.state)))

    def _leave(self) -> None:
        boot, aside, wait_until = self._boot, self._loop.aside, self._loop.wait_until
        timeout = max(boot.settings.on_event_timeout, boot.settings.teardown_seconds)
        self._tell_guardian(self._loop.now() + SLACK + timeout + _LAST_RECORD_SECONDS)
        removals = self._supervisor.leave()
        release = aside(lambda: self._attempt.engine.release(boot.settings, boot.folder))
        wait_until(lambda: not self._link.has_listeners, SLACK)
        self._link.close()
        wait_until(lambda: all(alert.is_set() for alert in self._hook_runs), timeout + 1)
        wait_until(lambda: self._writer.written, _LAST_RECORD_SECONDS)
        logs = aside(self._finish_logs)
        wait_until(lambda: all(each.is_set() for each in (*removals, release, logs)), FILE_SECONDS)

    def _finish_logs(self) -> None:
        """With the verdict on record, the rest of the reserved space can go to output that a full disk refused."""
        LogFile.keep_free = 0
        while not processes.wait_until(lambda: self._recovery.all_written, BEAT):
            if not self._boot.folder.draw_on_reserve():
                self._recovery.give_up()

    def _tell_news(self, record: Record) -> None:
        """A heal is told of once the gang has gathered, when the earlier attempts and the checkpoint are known."""
        if self._owes_heal_alert:
            self._owes_heal_alert = False
            self._alert("heal", record)
        for event in self._news.events(record) if self._is_master else ():
            if event == STARTED_OVER:
                self._loop.aside(lambda: log_started_over(record))
            self._alert(event, record)

    def _alert(self, event: str, record: Record) -> None:
        plan, history = self._attempt.plan, tuple(self._history)
        if plan.on_event:
            self._hook_runs = [each for each in self._hook_runs if not each.is_set()]
            self._hook_runs.append(self._loop.aside(lambda: self._hooks.alert(plan, event, record, history)))
