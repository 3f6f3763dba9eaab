"""A whole launch in one task, which Ansible runs in a fork for each host."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from typing import Any

from ...module_utils._agent.admission import stands
from ...module_utils._agent.model import Part
from ...module_utils._job.model import Refusal, State, name_some
from ...module_utils._job.settings import Settings
from .._launch.answers import Answer, opened, seal
from .._launch.launching import Node
from .._output.verdict import Expect, judge
from . import steps
from .board import Board
from .task import Task
from .turns import take_turns


class OneTask:
    def __init__(self, task: Task, engine: str) -> None:
        self.task, self._engine, self._host = task, engine, task.host
        task.tell(engine=engine)
        self._name = task.job_name(engine)
        self._seconds, self._waits = task.variables.read("job_start_timeout"), task.variables.read("job_wait")
        batch = [str(host) for host in task.task_vars["ansible_play_batch"]]
        begun = Board.left_open(self._name, task.host)
        is_new = not (begun and begun.hosts[0] not in batch)
        self._named = self._gang() if is_new else []
        self._board = (
            begun if begun and not is_new else Board.of_task(task.id, steps.present(task, self._named), task.host)
        )
        self._batch = [host for host in batch if host in self._board.hosts]

    def _gang(self) -> list[str]:
        task = self.task
        play = [str(host) for host in task.task_vars["ansible_play_hosts_all"]]
        is_masters_play = set(play) <= set(task.task_vars["groups"].get("master", ()))
        return task.job_hosts("master", "workers") if task.names_hosts or is_masters_play else play

    def run(self) -> dict[str, Any]:
        task, board = self.task, self._board
        if self._host not in board.hosts:
            return {"skipped": True, "started": False, "msg": f"The host is not among those of {self._name}."}
        later = [host for host in board.hosts if host not in self._batch and not board.has("joined", host)]
        self._require_all_can_come(later)
        forks = min(task.task_vars["ansible_forks"], task.throttle or len(self._batch))
        turns = take_turns(board.hosts[0], self._batch, forks, in_loop=task.in_loop, is_last_batch=not later)
        with board.posting("joined", self._host) as post:
            joined = self._join(reports=self._host == turns.reporter)
            post(seal(task.answer))
        if later and self._host == self._batch[-1]:
            board.leave_open(self._name)
            task.show(f"{self._name} waits {self._seconds:g} s for this task to run on {name_some(later)} too.")
        if self._host == turns.reporter:
            return self._report(turns.waiters)
        if self._host in turns.waiters and not task.answer.problem:
            return self._await_verdict(turns.reporter)
        return self._leave_early(joined)

    def _require_all_can_come(self, later: Sequence[str]) -> None:
        variables = self.task.task_vars
        if self.task.run_once and len(self._board.hosts) > 1:
            raise Refusal("the task has run_once, but each host of the job must run it", "Take run_once out.")
        for host in later:
            if host in variables["ansible_play_hosts_all"] and host not in variables["ansible_play_hosts"]:
                raise steps.absent(host)

    def _join(self, *, reports: bool) -> Answer:
        task, hosts = self.task, self._board.hosts
        try:
            node = steps.read_node(task, hosts, self._engine)
            if node.part.is_master:
                left_out = [host for host in self._named if host not in hosts]
                task.tell(request=steps.read_request(task, hosts, self._engine, None, left_out))
            return steps.join(task, node, self._master(), reports=reports)
        except Refusal as refusal:
            task.fail(refusal)
        if reports and self._host != hosts[0] and not task.answer.view:
            # No other fork is left that could tell the master to stop waiting.
            part = Part(Settings(self._name, self._engine), self._host, is_master=False, check_mode=True)
            with contextlib.suppress(Refusal):
                steps.join(task, Node(task.remote, part, None, {}), self._master(), reports=True, gives_up=True)
        return task.answer

    def _master(self) -> Answer:
        master = self._board.hosts[0]
        if master == self._host:
            return self.task.answer
        return next(map(opened, self._board.read("joined", [master], self._seconds)), Answer(master))

    def _report(self, waiters: Sequence[str]) -> dict[str, Any]:
        task, board = self.task, self._board
        with board.posting("verdict", self._host) as post_verdict:
            with board.posting("ended", self._host) as post_ended:
                answers = list(map(opened, board.read("joined", board.hosts, self._seconds)))
                ended, deadline = self._follow(answers)
                post_ended(json.dumps(deadline) if ended else "")
            answers += [task.answer, *map(opened, board.read("confirmed", waiters if ended else (), self._seconds))]
            expect = Expect.SUCCEEDED if self._waits else Expect.STARTED
            result = steps.conclude(task, answers, expect, will_fail=True)
            error, started = result.pop("error"), steps.has_started(task)
            result.update(changed=started, started=started)
            if error:
                result.update(failed=True, msg=error, cause=result["job"]["cause"])
            post_verdict(json.dumps(result))
        return result

    def _follow(self, answers: Sequence[Answer]) -> tuple[bool, float]:
        """Whether the job has ended here, so that the other hosts are worth asking, and until when they may wait."""
        task, has_job = self.task, False
        try:
            has_job = task.answer.handle is not None and steps.hear_decision(task, answers)
            if has_job:
                is_master = self._host == self._board.hosts[0]
                seen = steps.wait(task, self._name, (), until_started=not self._waits, follow=is_master)
                return not seen["running"], seen["deadline"]
        except Refusal as refusal:
            task.fail(refusal)
        return has_job, 0

    def _await_verdict(self, reporter: str) -> dict[str, Any]:
        task, board = self.task, self._board
        board.read("joined", board.hosts, self._seconds)
        for deadline in map(json.loads, board.read("ended", [reporter], self._seconds)):
            with board.posting("confirmed", self._host) as post:
                try:
                    steps.wait(task, self._name, (), until_started=not self._waits, follow=False, deadline=deadline)
                except Refusal as refusal:
                    task.fail(refusal)
                post(seal(task.answer))
        for result in board.read("verdict", [reporter], 0):
            return dict(json.loads(result))
        raise steps.absent(reporter)

    def _leave_early(self, joined: Answer) -> dict[str, Any]:
        """The fork is needed for another host, so this is only what the one node knows."""
        if joined.problem:
            job = judge([joined], Expect.STARTED, force=False).result
            return {**self.task.fail(Refusal.of(joined.problem)), "job": job}
        view, request = joined.view, self._master().request
        record = view.record if view else None
        job = {"name": self._name, "engine": self._engine, "nodes": [], "cause": None}
        placement = record and record.waiting and record.waiting.placement
        if record and (placement or record.settings.runs or record.launch.after):  # only the other hosts can tell
            return {"started": False, "job": {**job, "state": State.PENDING.value, "attempt": record.attempt}}
        if view and record and request and self._is_unchanged(record.settings):
            state = record.state if view.alive or not record.state.active else State.LOST
            if stands(state, request):
                return {"started": False, "job": {**job, "state": state.value, "attempt": record.attempt}}
        attempt = view.attempt + 1 if view else 1
        return {"changed": True, "started": True, "job": {**job, "state": State.PENDING.value, "attempt": attempt}}

    def _is_unchanged(self, recorded: Settings) -> bool:
        return not recorded.differences(steps.read_node(self.task, self._board.hosts, self._engine).part.settings)
