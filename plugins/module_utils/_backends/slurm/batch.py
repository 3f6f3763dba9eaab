"""The batch script's life: run attempts in this allocation, keep the records, and see to what follows."""

from __future__ import annotations

import contextlib
import json
import math
import os
import signal
import time
from dataclasses import replace
from functools import partial
from typing import Callable, Sequence

from ..._job.codec import FormatError
from ..._job.folder import JobFolder, write_durably
from ..._job.goodput import carried_on
from ..._job.model import Cause, Kind, Member, Outcome, Refusal, State
from ..._job.plan import NodePlan, plan_node
from ..._job.reasons import GPU_LOST
from ..._job.record import Earlier, PastAttempt, Record
from ..._job.successor import faulty_hosts
from ..._job.time_limit import TimeLimit
from ..._keeper.hooks import Hooks
from ..._keeper.loop import Loop, Task
from ..._keeper.news import STARTED_OVER, News, log_started_over
from ..._keeper.protocol import BEAT, Halt
from ..._keeper.record_writer import RecordWriter
from ..._node import processes
from ..._node.gpus import Gpu
from ..._node.shell import prepare_site
from ..._node.storage import signature
from . import policy
from .allocation import Allocation, say
from .client import Fate
from .policy import NextStep, Way
from .request import SlurmRequest
from .srun import Srun
from .submission import Submission

STOP = signal.SIGINT
"""How the stop playbook tells a running job, since a shared filesystem may show the marker late."""

_RECORD_SECONDS = 20
_HOOK_SECONDS = 5


class BatchScript:
    def __init__(self, submission: Submission, srun: Sequence[str]) -> None:
        self._submission, self._srun = submission, srun
        self._settings, self._folder = submission.settings, submission.folder
        self._request = SlurmRequest.of(self._settings)
        self._loop = Loop()
        self._signals: set[int] = set()
        for number in (signal.SIGUSR1, signal.SIGTERM, STOP):
            self._loop.on_signal(number, partial(self._signals.add, number))
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        self._allocation = Allocation(submission)
        self._writer = RecordWriter(self._loop, self._folder)
        attempts = [number for number in self._folder.attempts() if number >= submission.launch.first_attempt]
        *self._earlier, self._record = (_record_of(self._folder, number) for number in attempts)
        self._plan: NodePlan | None = None
        self._gpus: dict[str, tuple[Gpu, ...]] = {}
        self._held: Srun | None = None
        self._alerts: list[Task[None]] = []
        self._time_limit = TimeLimit(self._settings, self._record.launch.ran)

    def run(self) -> int:
        if self._submission.is_stopped or self._record.verdict:
            say("the job has ended already; launch it again if it should run")
            return policy.exit_code(self._record.verdict or Outcome(State.STOPPED))
        self._allocation.provide_for_chain()
        decision = self._after_sudden_end()
        while decision is None or decision.way is Way.HERE:
            self._wait(lambda: bool(self._signals), decision.wait if decision else 0)
            decision = self._attempt()
        return policy.exit_code(self._record.verdict, has_successor=bool(self._allocation.successor))

    def _after_sudden_end(self) -> NextStep | None:
        """An attempt whose batch script was killed, or lost its node, has left no outcome."""
        if self._record.outcome or "job_id" not in self._record.extra.get("slurm", {}):
            return None
        # Slurm lists the nodes that are down now. After a wait in the queue, the one that failed may be back.
        first = self._record.nodes[0].host if self._record.nodes else None
        cause = Cause(Kind.LOST, "the allocation ended without warning, as it does when its first node fails", first)
        cause = policy.with_failed_nodes(cause, self._allocation.failed_nodes(self._record.extra["slurm"]["node_list"]))
        decision = policy.decide(self._settings, self._history(), cause, 0)
        self._conclude(decision.outcome, self._last_sign_of_life())
        if decision.way is Way.END:
            self._end()
            return decision
        self._alert("restart")
        return None

    def _last_sign_of_life(self) -> float:
        """Of an attempt that has ended without warning, which may have been a long wait in the queue ago."""
        record = self._record
        moments = [record.started_at or record.created_at]
        for path in (self._folder.record_path(record.attempt), *(node.log for node in record.nodes if node.log)):
            with contextlib.suppress(OSError):
                moments.append(os.path.getmtime(path))
        return min(max(moments), time.time())

    def _attempt(self) -> NextStep:
        self._begin()
        step, news = self._next_step(), News()
        while step.outcome is None and signal.SIGTERM not in self._signals:
            self._turn(step)
            self._note(step)
            self._tell(news.events(self._record))
        if step.holds_tasks:
            self._held = step
            restarting = self._loop.aside(lambda: self._restart_here(step))
            self._wait(restarting.is_set, math.inf)
            if decision := restarting.result():
                return decision
        if step.outcome:
            self._close(step)
            return self._settle(step)
        # After TERM, Slurm may kill this process before the ranks have gone. So the record is written meanwhile.
        settling = self._loop.aside(lambda: self._settle(step))
        while step.outcome is None:
            self._turn(step)
        step.close()
        settling.wait()
        return settling.result()

    def _next_step(self) -> Srun:
        held, self._held, attempt = self._held, None, self._record.attempt
        if held and held.holds_tasks:
            held.resume(attempt)
            return held
        if held:
            self._close(held)
        return Srun(self._loop, self._submission, attempt, self._srun, self._allocation.hosts, self._gpus)

    def _wait(self, condition: Callable[[], bool], seconds: float) -> None:
        """Tasks that are held would leave if they heard nothing for a lease."""

        def keep_in_touch() -> bool:
            if self._held:
                self._held.listen()
                self._held.direct()
            return condition()

        self._loop.wait_until(keep_in_touch, seconds)

    def _close(self, step: Srun) -> None:
        self._held = None
        step.dismiss()
        # After a signal the allocation is about to end, and what is left of it is needed for the requeue.
        self._loop.wait_until(lambda: bool(self._signals) or step.has_ended(), self._settings.teardown_seconds)
        step.close()

    def _restart_here(self, step: Srun) -> NextStep | None:
        """Like `_settle`, if another attempt follows in this allocation. Otherwise the tasks must leave first."""
        fate, why = self._allocation.fate()
        decision = self._judge(step, fate, why)
        if decision.way is not Way.HERE:
            return None
        self._act(decision, fate)
        return decision

    def _settle(self, step: Srun) -> NextStep:
        """Record the attempt's end and arrange what follows. This asks Slurm and the disks, so it may block."""
        self._heed_signals(step)
        fate, why = self._allocation.fate()
        decision = self._judge(step, fate, why)
        self._act(decision, fate)
        return decision

    def _begin(self) -> None:
        record = self._record
        if record.outcome:
            self._earlier.append(record)
        slurm = {
            "job_id": self._allocation.job_id,
            "node_list": self._allocation.node_list,
            "requeues": policy.requeues(self._history()),
        }
        claim = self._folder.load_claim()
        self._record = replace(
            claim,
            attempt=record.attempt + bool(record.outcome),
            launch=replace(claim.launch, passed_over=record.launch.passed_over, ran=self._time_limit.ran),
            machine=processes.this_machine(),
            created_at=time.time(),
            keeper=None,
            earlier=carried_on(record) if record.outcome else Earlier(),
            extra={"slurm": slurm},
        )
        self._writer.put(self._record)
        say(f"attempt {self._record.attempt} begins in job {slurm['job_id']} on {slurm['node_list']}")
        if self._settings.done_file and not os.path.exists(self._submission.done_file_note):
            with contextlib.suppress(Refusal):  # the nodes meet the same problem, and report it
                write_durably(self._submission.done_file_note, self._done_file_signature())

    def _turn(self, step: Srun) -> None:
        self._loop.wait(BEAT)
        step.listen()
        self._heed_signals(step)
        step.direct()

    def _heed_signals(self, step: Srun) -> None:
        received = {*self._signals, step.signal} - {0}
        self._time_limit.tick(self._loop.now(), has_started=step.settled)
        if received - {signal.SIGUSR1} or (self._time_limit.cause and not received):
            step.interrupt(Halt(signal.SIGTERM, self._settings.stop_grace, from_slurm=signal.SIGTERM in received))
        elif received:
            step.interrupt(Halt(self._request.warning, self._request.grace))

    def _note(self, step: Srun) -> None:
        record = self._record
        if step.nodes:
            self._record = replace(
                record,
                launch=replace(
                    record.launch, members=step.launch.members, port=step.launch.port, ran=self._time_limit.noted
                ),
                node=step.nodes[0],
                nodes=step.nodes,
                versions=step.versions,
                checkpoints=step.checkpoints or record.checkpoints,
                settled=step.settled,
                watched=step.watched,
                state=State.RUNNING if step.settled else record.state,
                started_at=record.started_at or (time.time() if step.settled else None),
            )
        if self._record != record:
            self._writer.put(self._record)

    def _judge(self, step: Srun, fate: Fate, why: str) -> NextStep:
        ended = step.outcome or Outcome(State.STOPPED)
        clean = ended.state is State.SUCCEEDED
        codes = {node.exit_code for node in step.nodes}
        # Exit 0 after our own signal proves nothing, but the done file does.
        if self._is_done() if self._settings.done_file and (clean or (step.interrupted and codes == {0})) else clean:
            return NextStep(Outcome(State.SUCCEEDED), Way.END)
        if fate is Fate.CANCELLED or STOP in self._signals or self._submission.is_stopped:
            return NextStep(Outcome(State.STOPPED), Way.END)
        if self._time_limit.cause and step.interrupted and not step.fatal:
            return NextStep(Outcome(State.STOPPED, self._time_limit.cause), Way.END)
        cause = step.fatal or ended.cause
        blames_node = cause is not None and cause.kind is Kind.LOST and cause.host is not None
        if not step.fatal and (step.interrupted or fate is not Fate.RUNNING) and not (blames_node and not step.signal):
            warned = signal.SIGUSR1 in (*self._signals, step.signal)
            cause = policy.interruption(why or ("it was warned with USR1" if warned else "it was told to terminate"))
            if fate is not Fate.RUNNING:
                cause = policy.with_failed_nodes(cause, self._allocation.failed_nodes(self._allocation.node_list))
        if cause and cause.reason == GPU_LOST and self._settings.max_restarts and self._can_exclude(cause.host):
            cause = replace(cause, kind=Kind.LOST)  # so it is queued again, which uses no restart
        lasted = time.time() - (self._record.started_at or time.time())
        is_old = cause is None and self._has_done_file()
        decision = policy.decide(self._settings, self._history(), cause, lasted, old_done_file=is_old)
        if decision.way is Way.END:
            return decision
        excludes = self._exclude_offenders(decision.outcome.cause)
        must_leave = excludes or self._signals or step.signal or fate is not Fate.RUNNING
        return replace(decision, way=Way.QUEUE) if must_leave else decision

    def _can_exclude(self, host: str | None) -> bool:
        excluded = {*self._record.launch.passed_over, host or ""}
        return bool(self._request.exclude_after) and self._allocation.fits_without(excluded)

    def _exclude_offenders(self, cause: Cause | None) -> bool:
        launch, causes = self._record.launch, [*(past.cause for past in self._history()), cause]
        offenders = faulty_hosts(causes, self._request.exclude_after)
        host = cause.host if cause else None
        if host not in offenders or not self._can_exclude(host):
            return False
        if host not in launch.passed_over:
            say(f"{host} {offenders[host]}, and is excluded from later attempts")
        passed_over = {**launch.passed_over, host: offenders[host]}
        self._record = replace(self._record, launch=replace(launch, passed_over=passed_over))
        return True

    def _act(self, decision: NextStep, fate: Fate) -> None:
        self._conclude(decision.outcome)
        if decision.way is Way.END:
            self._end()
            return
        alert = self._loop.aside(lambda: self._alert("restart"))
        # The requeue ends this script and its children, so the hook goes first. But it must not use up the notice.
        alert.wait(None if decision.way is Way.HERE else _HOOK_SECONDS)
        if decision.way is Way.QUEUE:
            self._go_on(fate)
        alert.wait()

    def _go_on(self, fate: Fate) -> None:
        try:
            if STOP not in self._signals and self._allocation.go_on(fate, self._record.launch.passed_over):
                return
            self._conclude(Outcome(State.STOPPED))
        except Refusal as refusal:
            summary = f"the job could be neither requeued nor followed by another: {refusal.cause.summary}"
            self._conclude(Outcome(State.FAILED, Cause(Kind.UNFINISHED, summary, remedy="Launch it again to go on.")))
        self._end()

    def _conclude(self, outcome: Outcome, at: float | None = None) -> None:
        launch = replace(self._record.launch, ran=self._time_limit.ran)
        self._record = replace(self._record, launch=launch).ended(outcome, at or time.time())
        self._writer.put(self._record)
        say(f"attempt {self._record.attempt} {outcome.state.value}. {outcome.cause or ''}".strip())
        processes.wait_until(lambda: self._writer.written, _RECORD_SECONDS)

    def _end(self) -> None:
        self._allocation.end()
        for alert in self._alerts:
            alert.wait()
        self._alert("end")
        self._submission.forget_secrets()
        if STOP in self._signals:
            self._allocation.cancel()

    def _history(self) -> list[PastAttempt]:
        return [PastAttempt.of(record) for record in self._earlier]

    def _local_plan(self) -> NodePlan:
        """This node's, for the done file and the alerts. Only those make it worth running job_setup once more."""
        host = os.environ["SLURMD_NODENAME"]
        site = self._plan.site if self._plan else prepare_site(self._settings, host, self._submission.source_dir)
        launch = self._record.launch
        launch = launch if host in launch.hosts else replace(launch, members=(Member(host, "127.0.0.1", "", 1),))
        self._plan = plan_node(self._settings, launch, site, self._record.attempt)
        return self._plan

    def _done_file_signature(self) -> bytes:
        return json.dumps(signature(self._local_plan().done_file)).encode()

    def _is_done(self) -> bool:
        with contextlib.suppress(Refusal, OSError), open(self._submission.done_file_note, "rb") as before:
            return self._done_file_signature() not in (b"null", before.read())
        return False

    def _has_done_file(self) -> bool:
        with contextlib.suppress(Refusal):
            return os.path.exists(self._local_plan().done_file)
        return False

    def _tell(self, events: Sequence[str]) -> None:
        for event in events:
            if event == STARTED_OVER:
                self._loop.aside(partial(log_started_over, self._record))
            running = [alert for alert in self._alerts if not alert.is_set()]
            self._alerts = [*running, self._loop.aside(partial(self._alert, event))]

    def _alert(self, event: str) -> None:
        if self._settings.on_event:
            try:
                plan = self._local_plan()
                folder = self._submission.node_folder(plan.site.host)
                Hooks(folder, self._submission.secrets()).alert(plan, event, self._record, self._history())
            except (Refusal, OSError) as error:
                say(f"job_on_event could not be run: {type(error).__name__ if self._settings.secret_env else error}")


def _record_of(folder: JobFolder, attempt: int) -> Record:
    try:
        return folder.load(attempt)
    except (FormatError, OSError):
        lost = Outcome(State.LOST, Cause(Kind.LOST, "its record is damaged"), final=False)
        return replace(folder.load_claim(), attempt=attempt, outcome=lost)
