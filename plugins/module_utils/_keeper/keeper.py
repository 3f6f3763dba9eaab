"""The keeper's life: report to the master, follow its order, and keep the record."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import threading
import time
from dataclasses import replace
from typing import Callable

from .._job.codec import decode
from .._job.model import Cause, Kind, NodeStatus, Outcome, Refusal, State
from .._job.plan import plan_node
from .._job.record import FORMAT, NodeView, PastAttempt, Record
from .._job.result import merge
from .._node import gpus, processes
from .._node.processes import uptime
from .alerts import Alerts
from .boot import Boot
from .link.follower import Follower
from .link.leader import Leader
from .logs.recovery import LogRecovery
from .loop import Loop
from .outputs import Outputs
from .protocol import BEAT, SHORT_GRACE, SLACK, Order, Phase, Report, Step, Weight
from .ranks.attempt import Attempt
from .record_writer import RecordWriter

_GPU_SECONDS = 120
_TIDY_SECONDS = 15
_LAST_RECORD_SECONDS = 60


class Keeper:
    def __init__(self, boot: Boot, tell_guardian: Callable[[float], bool], recovery: LogRecovery) -> None:
        self._boot, self._tell_guardian, self._recovery = boot, tell_guardian, recovery
        self._loop = Loop()
        self._alerts = Alerts(boot.folder, boot.secrets)
        self._alerting: list[threading.Event] = []
        self._history: list[PastAttempt] = []
        self._stop = self._asked_to_stop = False
        self._abort: Cause | None = None
        self._leaving = ""
        self._outputs = Outputs(plan_node(boot.settings, boot.launch, boot.site, boot.launch.first_attempt))
        self._link: Leader | Follower
        if boot.site.host == boot.launch.master.host:
            listener = None if boot.listener is None else socket.socket(fileno=boot.listener)
            if listener:
                listener.set_inheritable(False)
            self._link = Leader(self._loop, boot.settings, boot.launch, boot.key, listener)
        else:
            self._link = Follower(self._loop, boot.settings, boot.launch, boot.key, boot.site.host)
        self._loop.on_signal(signal.SIGCHLD, lambda: None)
        self._loop.on_signal(signal.SIGUSR1, lambda: setattr(self, "_asked_to_stop", True))
        self._loop.on_signal(signal.SIGTERM, lambda: setattr(self, "_leaving", "the keeper was told to terminate"))
        self._begin(boot.launch.first_attempt)
        boot.folder.claim(self._record)
        self._writer = RecordWriter(self._loop, boot.folder)

    def run(self) -> None:
        told: Report | None = None
        while True:
            now = uptime()
            self._heed_signals()
            self._attempt.update(now)
            processes.reap_orphans((*self._attempt.children, *self._alerts.pids()))
            report = self._report(now)
            order = self._link.exchange(report, self._attempt.logs.progress + self._outputs.progress(), now)
            if order.step is Step.END and order.attempt == report.attempt and report.phase >= Phase.CLEAR:
                break
            self._follow(order, now)
            self._note(order, report)
            # The lease binds the ranks. With those gone, the keeper may take its time to record the end.
            rankless = self._attempt.phase >= Phase.DONE
            if not self._tell_guardian(max(self._link.lease_end, now + _TIDY_SECONDS if rankless else 0)):
                self._leaving = "the keeper's guardian was killed"
            # An order may have changed our own state at once, and nothing would wake us for that.
            self._loop.wait(0 if report != told or self._report(now) != report else BEAT)
            told = report
        self._finish(order)

    def _begin(self, number: int) -> None:
        boot = self._boot
        plan = plan_node(boot.settings, boot.launch, boot.site, number)
        self._attempt = attempt = Attempt(
            self._loop, plan, boot.folder, boot.secrets, self._alerts.pids, self._recovery
        )
        self._outputs.begin_attempt(plan)
        self._done_file: bool | None = None
        is_restart = number > boot.launch.first_attempt
        self._gpus_free = self._loop.aside(lambda: self._await_gpus(attempt)) if is_restart and boot.gpus else None
        self._record = Record(
            format=FORMAT,
            attempt=number,
            launch=boot.launch,
            settings=boot.settings,
            machine=processes.this_machine(),
            node=attempt.node,
            created_at=time.time(),
            nodes=self._link.nodes,
            keeper=processes.identify(os.getpid()),
            guardian=processes.identify(os.getppid()),
            command=plan.command,
            versions=boot.versions,
            output_dir=plan.output_dir,
            output_shared=self._link.output_shared,
        )

    def _await_gpus(self, attempt: Attempt) -> None:
        def free() -> bool:
            return not gpus.still_held(self._boot.gpus, gpus.of_job(attempt.plan.environ))

        try:
            if not processes.wait_until(free, _GPU_SECONDS):
                summary = f"the last attempt's GPU memory was not freed in {_GPU_SECONDS} s"
                raise Refusal(summary, "See what nvidia-smi shows there; the GPU may need a reset.")
        except Refusal as refusal:
            attempt.failures.note(replace(refusal.cause, kind=Kind.START), Weight.PRIMARY, uptime())

    def _heed_signals(self) -> None:
        if self._asked_to_stop:
            self._asked_to_stop = False
            try:
                with open(self._boot.folder.abort_note(self._boot.launch.id), "rb") as file:
                    self._abort = decode(Cause, json.load(file))
            except (OSError, ValueError):
                self._stop = True
            self._stop |= os.path.exists(self._boot.folder.stop_marker(self._boot.launch.origin))
        if self._leaving:
            self._link.abandon(self._leaving)

    def _report(self, now: float) -> Report:
        attempt, phase = self._attempt, self._attempt.phase
        if phase is Phase.READY and (now < self._boot.hold_until or (self._gpus_free and not self._gpus_free.is_set())):
            phase = Phase.WAITING
        if phase >= Phase.CLEAR and self._done_file is None:
            self._done_file = self._outputs.is_done(attempt.plan)
        return Report(
            attempt=attempt.plan.attempt,
            phase=phase,
            node=attempt.node,
            failure=attempt.failures.failure,
            examined=attempt.examined,
            suspect=attempt.suspect,
            done_file=bool(self._done_file),
            sees_output=self._outputs.shared_with_master,
            stop=self._stop,
            abort=self._abort,
        )

    def _follow(self, order: Order, now: float) -> None:
        if order.attempt > self._record.attempt and self._attempt.phase >= Phase.CLEAR:
            self._restart(order)
        attempt, grace = self._attempt, self._boot.settings.stop_grace
        if order.hurry or order.step is Step.END:
            attempt.halt(min(grace, SHORT_GRACE), now)
        elif now > self._link.lease_end:
            cause = Cause(Kind.LOST, "the node's lease ran out", remedy="Check the network, or raise job_lease.")
            attempt.failures.note(cause, Weight.LATE, now)
            attempt.halt(min(grace, SHORT_GRACE), now)
        elif order.step >= Step.HALT or self._stop or self._abort:
            attempt.halt(grace, now)
        elif order.step is Step.GATHER:
            attempt.prepare()
        else:
            attempt.run()
        if order.step is Step.EXAMINE:
            attempt.examine()
        elif order.step >= Step.SWEEP:
            attempt.sweep()

    def _note(self, order: Order, report: Report) -> None:
        record = self._record
        if report.attempt != record.attempt or order.attempt != record.attempt:
            return
        running = report.node.state is not State.PENDING and order.step is Step.RUN
        self._record = replace(
            record,
            node=report.node,
            invocation=self._attempt.invocation,
            nodes=self._link.nodes,
            settled=order.settled and order.step is Step.RUN,
            state=State.RUNNING if order.settled else record.state,
            started_at=record.started_at or (time.time() if running else None),
            output_shared=self._link.output_shared,
        )
        if self._link.output_shared is not None:
            self._outputs.remove_marker()
        if self._record != record:
            self._writer.put(self._record)

    def _ended(self, outcome: Outcome | None, nodes: tuple[NodeStatus, ...]) -> Record:
        outcome = outcome or Outcome(State.LOST, by_master=False)
        return replace(
            self._record,
            node=self._attempt.node,
            invocation=self._attempt.invocation,
            nodes=nodes,
            settled=False,
            state=outcome.state,
            outcome=outcome,
            ended_at=time.time(),
            ended_uptime=uptime(),
            extra=self._attempt.engine.results(),
        )

    def _restart(self, order: Order) -> None:
        ended, plan = self._ended(order.previous, self._record.nodes), self._attempt.plan
        if plan.node_rank == 0 and ended.outcome:
            self._alert("restart", replace(ended, outcome=replace(ended.outcome, final=True)))
        self._history.append(PastAttempt.of(ended))
        self._begin(order.attempt)
        self._writer.put(ended, self._record)

    def _finish(self, order: Order) -> None:
        record = self._ended(order.outcome, self._link.nodes)
        self._writer.put(record)
        self._outputs.remove_marker()
        with contextlib.suppress(OSError):  # the guardian does this too, if it is still there
            self._attempt.engine.release(self._boot.settings, self._boot.folder)
        timeout = self._boot.settings.on_event_timeout
        self._tell_guardian(uptime() + SLACK + timeout + _LAST_RECORD_SECONDS)
        # Where the master has gone without a word, the first worker speaks for the job.
        if self._attempt.plan.node_rank == (0 if order.outcome and order.outcome.by_master else 1):
            self._alert("end", record)
        self._wait(lambda: not self._link.has_listeners, SLACK)
        self._link.close()
        self._wait(lambda: all(alert.is_set() for alert in self._alerting), timeout + 1)
        self._wait(lambda: self._writer.written, _LAST_RECORD_SECONDS)
        # With the verdict on record, what is left of the reserve can go to the job's last words.
        while not self._recovery.all_written and self._boot.folder.draw_on_reserve():
            self._wait(lambda: self._recovery.all_written, BEAT)

    def _alert(self, event: str, record: Record) -> None:
        plan = self._attempt.plan
        job = merge([NodeView(plan.site.host, record=record, history=tuple(self._history))]) if plan.on_event else None
        if job:
            result = job.as_result()
            self._alerting.append(self._loop.aside(lambda: self._alerts.send(plan, event, result)))

    def _wait(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = uptime() + seconds
        while not condition() and uptime() < deadline:
            self._loop.wait(BEAT)
