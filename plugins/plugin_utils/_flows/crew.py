"""The hosts of one flow. It runs each step on all of them side by side, and keeps their answers."""

from __future__ import annotations

import functools
import queue
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ...module_utils._job.merge import merge
from ...module_utils._job.model import Refusal
from ...module_utils._job.result import Job
from ...module_utils._node.limits import allow_files
from .._ansible.command_line import given_forks
from .._ansible.threads import TURN, in_thread, received
from .._launch.answers import Answer, views_of
from .._output.verdict import Expect, Verdict, judge
from .task import Task

T = TypeVar("T")
_FORKS = 32
_FILES_FOR_A_HOST, _OTHER_FILES = 6, 128


@dataclass(frozen=True)
class Crew:
    hosts: Sequence[str]
    task: Callable[[str], Task]
    """Resolves a host's variables and connection, once."""
    on_stage: Callable[[str], object] = str
    """Hears what the flow is busy with, in words."""
    answers: list[Answer] = field(default_factory=list)

    @classmethod
    def of(cls, hosts: Sequence[str], task: Callable[[str], Task], on_stage: Callable[[str], object] = str) -> Crew:
        allow_files(_FILES_FOR_A_HOST * len(hosts) + _OTHER_FILES)  # a wait has an ssh for every host at once
        return cls(hosts, functools.cache(task), on_stage)

    def anew(self, hosts: Sequence[str] | None = None) -> Crew:
        """With no answers yet."""
        return replace(self, hosts=self.hosts if hosts is None else hosts, answers=[])

    def about(self, name: str) -> Crew:
        """For another job, with no answers yet."""
        return replace(self.anew(), task=functools.cache(lambda host: self.task(host).having({"job_name": name})))

    @property
    def first(self) -> Task:
        """Its variables stand for those of the whole flow."""
        return self.task(self.hosts[0]).anew()

    def ask(
        self, step: Callable[[Task], T], hosts: Iterable[str] | None = None, *, waits: bool = False
    ) -> dict[str, T]:
        """The values of the hosts on which the step was not refused. A step that only `waits` needs no fork."""
        tasks = self._tasks(self.hosts if hosts is None else hosts)
        room = threading.Semaphore(len(tasks) if waits else given_forks() or _FORKS)
        values: dict[str, T] = {}

        def run(task: Task) -> None:
            with room, TURN:
                try:
                    values[task.host] = step(task)
                except Refusal as refusal:
                    task.fail(refusal)

        outbox: queue.Queue[Any] = queue.Queue()
        for task in tasks:
            in_thread(functools.partial(run, task), outbox)
        for _task in tasks:
            received(outbox)
        self.answers.extend(task.answer for task in tasks)
        return {task.host: values[task.host] for task in tasks if task.host in values}

    def ask_one(self, step: Callable[[Task], T], host: str) -> T | None:
        return self.ask(step, [host]).get(host)

    def _tasks(self, hosts: Iterable[str]) -> list[Task]:
        tasks = []
        for host in hosts:
            try:
                tasks.append(self.task(host).anew())
            except Refusal as refusal:
                self.answers.append(Answer(host, problem=replace(refusal.cause, host=host)))
        return tasks

    @property
    def job(self) -> Job | None:
        return merge(views_of(self.answers))

    def verdict(self, expect: Expect) -> Verdict:
        first = self.first
        return judge(self.answers, expect, force=first.variables.force, check_mode=first.check_mode)
