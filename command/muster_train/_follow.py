"""Showing a job's output: what there is, or all of it until the job has ended."""

from __future__ import annotations

import contextlib
import functools
import json
import queue
import sys
import threading
import time
from typing import Any

from ansible_collections.muster.train.plugins.module_utils._job.codec import decode
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._job.record import Awaited
from ansible_collections.muster.train.plugins.module_utils._job.result import Job
from ansible_collections.muster.train.plugins.module_utils._node.frames import Frame
from ansible_collections.muster.train.plugins.module_utils._node.tail import LogQuery
from ansible_collections.muster.train.plugins.module_utils._operations.follow import Follow, Output, Position
from ansible_collections.muster.train.plugins.plugin_utils._ansible.threads import TURN, in_thread, received
from ansible_collections.muster.train.plugins.plugin_utils._flows.crew import Crew
from ansible_collections.muster.train.plugins.plugin_utils._flows.task import Task
from ansible_collections.muster.train.plugins.plugin_utils._flows.wait import Wait, wait
from ansible_collections.muster.train.plugins.plugin_utils._launch.answers import views_of
from ansible_collections.muster.train.plugins.plugin_utils._launch.remote import UnreachableError
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Verdict

from . import _console
from ._play import Play
from ._screen import Screen

_LONGEST_ROUND = 20
_BEAT = 0.25
"""Rounds start on the beat, so that the nodes answer together, and no node starts a Python more often."""
_RETRY_SECONDS = 2


class Follower:
    def __init__(self, play: Play, job: Job, *, whole_launch: bool = False) -> None:
        read = play.variables.read
        named = read("logs_host") or ()
        for unknown in (host for host in named if host not in job.all_hosts and not job.record.is_whole):
            raise Refusal(f"it is not a node of {job.record.settings.name}", "Correct --host.", host=unknown)
        self._play, self._whole_launch = play.on([host for host in job.all_hosts if host in play.hosts]), whole_launch
        shown = named or (job.all_hosts if read("logs_attempt") else (*job.holders, *job.spares))
        self._hosts = [host for host in self._play.hosts if job.record.is_whole or host in shown]
        nodes = tuple(host for host in named if host not in job.all_hosts)
        self._query = LogQuery(read("logs_attempt"), read("logs_rank"), read("logs_lines"), nodes, read("logs_times"))
        self._screen = Screen(sys.stdout, job, self._query.rank)
        # A sweep that is launched again goes on for those who only watch it.
        self._awaited = (
            Awaited(job.record.launch.origin, job.record.attempt) if whole_launch else Awaited.of(job.record)
        )
        self._positions: dict[str, Position] = {}
        self._is_over = threading.Event()
        self.has_shown = False

    def show_rest(self) -> list[str]:
        """Returns the problems of the hosts whose lines are missing."""
        hosts, crew = self._hosts, self._play.crew()
        while hosts:
            outputs = crew.ask(self._read, hosts)
            for host, output in outputs.items():
                self._show(host, output)
            hosts = [host for host, output in outputs.items() if output.has_more]
        self._screen.close()
        return [str(answer.problem) for answer in crew.answers if answer.problem]

    def show_until_the_end(self) -> Verdict:
        # A full outbox holds the readers up, so a slow screen costs no memory.
        outbox: queue.Queue[Any] = queue.Queue(len(self._hosts) + 1)
        readers, waiters = self._play.crew(), self._play.crew()  # a connection serves one thread
        tasks, waiting = list(map(readers.task, self._hosts)), Wait.begun(waiters.first, self._awaited)
        for task in tasks:
            in_thread(functools.partial(self._keep_reading, task, outbox), outbox)
        in_thread(lambda: _await_end(waiters, waiting), outbox)
        try:
            verdict = self._show_until_verdict(outbox)
        finally:
            self._is_over.set()
            if sys.exception():
                self._screen.close()
        for problem in self.show_rest() if verdict.job else ():
            _console.note(f"The last lines of a node are missing. {problem}", "yellow")
        return verdict

    def _show_until_verdict(self, outbox: queue.Queue[Any]) -> Verdict:
        while True:
            with contextlib.suppress(queue.Empty):
                item = received(outbox, self._screen.patience)
                if isinstance(item, Verdict):
                    return item
                if isinstance(item, str):
                    self._screen.close()
                    _console.note(item, "yellow")
                elif item:
                    self._show(*item)
            self._screen.refresh()

    def _show(self, host: str, output: Output) -> None:
        """Only this moves a position on, so a round that is cut off is read again."""
        self._positions[host] = output.position
        for piece in output.pieces:
            self._screen.add(host, piece)
            self.has_shown = True

    def _read(self, task: Task) -> Output:
        return task.remote.perform(
            Follow(task.target, self._query, self._whole_launch, self._positions.get(task.host), 0)
        )

    def _keep_reading(self, task: Task, outbox: queue.Queue[Any]) -> None:
        position: Position | None = None
        is_away, host = False, task.host

        def take(frame: Frame) -> None:
            nonlocal position
            output = decode(Output, json.loads(frame.data))
            position = output.position
            with TURN.given_up():
                outbox.put((host, output))

        while not self._is_over.is_set():
            try:
                with TURN:
                    # It returns at once, unless we have a position and know that the node answers.
                    seconds = _LONGEST_ROUND if position and not is_away else 1e-6
                    follow = Follow(
                        task.target, self._query, self._whole_launch, position, seconds, task.remote.streams
                    )
                    output = task.remote.perform(follow, take=take)
            except Refusal as refusal:
                if not is_away:
                    why = "the connection is lost" if isinstance(refusal, UnreachableError) else refusal.cause.summary
                    outbox.put(f"{host}: {why}. Trying again; no line will be left out.")
                is_away = True
                self._is_over.wait(_RETRY_SECONDS)
                continue
            if is_away:
                outbox.put(f"{host}: connected again.")
            position, is_away = output.position, False
            outbox.put((host, output))
            if not output.has_more:
                self._is_over.wait(-time.monotonic() % _BEAT)


def _await_end(crew: Crew, waiting: Wait) -> Verdict:
    """It outlasts the loss of every connection, as on a laptop that sleeps."""
    while True:
        asked = crew.anew()
        with TURN:
            verdict = wait(asked, waiting, shows_output=False)
        is_unknown = not verdict.result["attempt"] and any(view.unreachable for view in views_of(asked.answers))
        if not (verdict.job.state.active if verdict.job else is_unknown) or not waiting.seconds_left:
            return verdict
        time.sleep(_RETRY_SECONDS)
