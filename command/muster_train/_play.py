"""Runs the collection's modules on hosts, side by side, as the tasks of a role would."""

from __future__ import annotations

import contextlib
import queue
import threading
import time
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._job.record import NodeView
from ansible_collections.muster.train.plugins.plugin_utils._ansible.logins import LINE, QUESTION
from ansible_collections.muster.train.plugins.plugin_utils._ansible.session import Session, configured
from ansible_collections.muster.train.plugins.plugin_utils._launch.answers import KEY, Answer, seal, unseal
from ansible_collections.muster.train.plugins.plugin_utils._launch.remote import UnreachableError
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Expect, Verdict, judge
from ansible_collections.muster.train.plugins.plugin_utils._tasks.task import Task, run_task
from ansible_collections.muster.train.plugins.plugin_utils._variables import convert
from ansible_collections.muster.train.plugins.plugin_utils._variables.hosts import GROUPS, job_hosts
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables

T = TypeVar("T")
Results = dict[str, dict[str, Any]]

_FORKS = 32
_HOST_LISTS = ("ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch", "play_hosts")


def in_thread(work: Callable[[], T], outbox: queue.Queue[Any]) -> None:
    """Its value or its exception goes to the outbox. Ctrl-C does not wait for it."""

    def run() -> None:
        try:
            outbox.put(work())
        except BaseException as error:  # noqa: BLE001 - `received` raises it again
            outbox.put(error)

    threading.Thread(target=run, daemon=True).start()


def hang_up() -> None:
    """End the connections of threads that nobody waits for. What they have started on a node then ends too."""
    if threading.active_count() > 1:
        import psutil  # noqa: PLC0415 - most calls leave no thread

        for child in psutil.Process().children():
            with contextlib.suppress(psutil.Error):
                child.terminate()


def received(outbox: queue.Queue[Any], seconds: float | None = None) -> Any:
    item = outbox.get(timeout=seconds)
    if isinstance(item, BaseException):
        raise item
    return item


def _received_from_host(outbox: queue.Queue[Any], patience: float | None) -> Any:
    """The patience starts anew whenever a login waits for the user, or for its place at a jump host."""
    while True:
        try:
            return received(outbox, patience)
        except queue.Empty:
            if time.monotonic() - max(QUESTION.latest, LINE.latest) >= (patience or 0):
                raise


class _Registered(Mapping[str, Any]):
    """In place of `hostvars`, where modules look for what earlier steps have said."""

    def __init__(self, play: Play) -> None:
        self._play = play

    def __getitem__(self, host: str) -> Mapping[str, Any]:
        steps = self._play.steps
        return ChainMap({name: steps[name].get(host) for name in steps}, self._play.session.hostvars(host))

    def __iter__(self) -> Iterator[str]:
        return iter(self._play.hosts)

    def __len__(self) -> int:
        return len(self._play.hosts)


@dataclass(frozen=True)
class Play:
    session: Session
    added: Mapping[str, Mapping[str, str]]
    """What flags add to the variables that are environments."""
    forks: int | None = None
    check_mode: bool = False
    hosts: Sequence[str] = ()
    overrides: Mapping[str, Any] = field(default_factory=dict)
    steps: dict[str, Results] = field(default_factory=dict)

    def on(self, hosts: Sequence[str] | None = None, **overrides: Any) -> Play:
        """A new play, with no step behind it."""
        return replace(
            self, hosts=self.hosts if hosts is None else hosts, overrides={**self.overrides, **overrides}, steps={}
        )

    def hosts_in(self, groups: Sequence[str] = GROUPS, *, always: bool = True) -> list[str]:
        raw = self.session.variables()
        return job_hosts(Variables(raw, self.session.templar(raw)), raw["groups"], groups, always=always)

    @property
    def variables(self) -> Variables:
        """Those of the first host."""
        raw = self._in_the_play(self.hosts[0])
        return Variables(raw, self.session.templar(raw))

    @property
    def registered(self) -> list[str]:
        return list(self.steps)

    @property
    def answers(self) -> list[Answer]:
        return [answer for results in self.steps.values() for answer in map(unseal, results.values()) if answer]

    def verdict(self, expect: Expect) -> Verdict:
        with self.session.turn:
            return judge(self.answers, expect, force=self.variables.force, check_mode=self.check_mode)

    def step(
        self,
        module: str,
        hosts: Sequence[str] | None = None,
        *,
        patience: float | None = None,
        each: Callable[[str], Mapping[str, Any]] = lambda _host: {},
        **options: Any,
    ) -> Results:
        """A host that has not answered after `patience` seconds counts as unreachable. `each` adds to the options."""

        def run(host: str) -> dict[str, Any]:
            variables = self._variables_of(host)
            action = self.session.action(module, variables, {**options, **each(host)}, check_mode=self.check_mode)
            return dict(action.run(task_vars={**variables, "hostvars": _Registered(self)}))

        # A wait costs the controller nothing, and must not keep another host from its turn.
        return self._everywhere(run, self.hosts if hosts is None else hosts, patience, waits=module == "job_wait")

    def once(self, module: str, **options: Any) -> dict[str, Any]:
        return self.step(module, self.hosts[:1], **options)[self.hosts[0]]

    def call(self, body: Callable[[Task], dict[str, Any]]) -> Results:
        """As `step`, for a function in place of a module."""
        return self._everywhere(lambda host: run_task(*self._carrier(host), body), self.hosts, None, waits=False)

    def task(self, host: str) -> Task:
        """For a caller that holds the session's turn."""
        return Task(*self._carrier(host), {})

    def _carrier(self, host: str) -> tuple[Any, dict[str, Any]]:
        variables = self._variables_of(host)
        return self.session.action("job_info", variables, {}, check_mode=self.check_mode), variables

    def _in_the_play(self, host: str) -> dict[str, Any]:
        """The host's variables, with those that Ansible sets in a play. An inventory may refer to them."""
        hosts = {name: list(self.hosts) for name in _HOST_LISTS}
        modes = {"ansible_check_mode": self.check_mode, "ansible_diff_mode": False}
        return {**self.session.variables(host), **hosts, **modes, **self.overrides}

    def _variables_of(self, host: str) -> dict[str, Any]:
        raw = self._in_the_play(host)
        for name, added in self.added.items():
            own = Variables(raw, self.session.templar(raw)).get(name, convert.environment, {})
            raw[name] = self.session.untemplated({**own, **added})
        return raw

    def _everywhere(
        self, run: Callable[[str], dict[str, Any]], hosts: Sequence[str], patience: float | None, *, waits: bool
    ) -> Results:
        room = threading.Semaphore(len(hosts) if waits else self.forks or configured("DEFAULT_FORKS") or _FORKS)
        outbox: queue.Queue[Any] = queue.Queue()

        def attempt(host: str) -> dict[str, Any]:
            with self.session.turn:
                return run(host)

        def on_host(host: str) -> tuple[str, dict[str, Any]]:
            own: queue.Queue[Any] = queue.Queue()
            with room:
                in_thread(lambda: attempt(host), own)
                try:
                    return host, _received_from_host(own, patience)
                except queue.Empty:
                    silence = UnreachableError(host, f"no answer in {patience:g} s; see --timeout").cause
                    view = NodeView(host, unreachable=silence.summary)
                    return host, {KEY: seal(Answer(host, problem=silence, view=view))}
                except Refusal as refusal:
                    raise Refusal.of(replace(refusal.cause, host=host)) from None

        for host in hosts:
            in_thread(lambda host=host: on_host(host), outbox)  # type: ignore[misc]
        results = dict(received(outbox) for _host in hosts)
        self.steps[f"_step_{len(self.steps)}"] = ordered = {host: results[host] for host in hosts}
        return ordered
