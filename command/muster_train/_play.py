"""The hosts and variables of one use of the command, from which it makes the crew of a flow."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ansible_collections.muster.train.plugins.plugin_utils._ansible.session import Session
from ansible_collections.muster.train.plugins.plugin_utils._flows.crew import Crew
from ansible_collections.muster.train.plugins.plugin_utils._flows.task import Task
from ansible_collections.muster.train.plugins.plugin_utils._variables import convert
from ansible_collections.muster.train.plugins.plugin_utils._variables.hosts import GROUPS, job_hosts
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables

from ._console import STAGE

_HOST_LISTS = ("ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch", "play_hosts")


def hang_up() -> None:
    """End the connections of threads that nobody waits for. What they have started on a node then ends too."""
    if threading.active_count() > 1:
        import psutil  # noqa: PLC0415 - most calls leave no thread

        for child in psutil.Process().children():
            with contextlib.suppress(psutil.Error):
                child.terminate()


@dataclass(frozen=True)
class Play:
    session: Session
    added: Mapping[str, Mapping[str, str]]
    """What flags add to the variables that are environments."""
    check_mode: bool = False
    hosts: Sequence[str] = ()
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def on(self, hosts: Sequence[str] | None = None, **overrides: Any) -> Play:
        return replace(self, hosts=self.hosts if hosts is None else hosts, overrides={**self.overrides, **overrides})

    def hosts_in(self, groups: Sequence[str] = GROUPS, *, always: bool = True) -> list[str]:
        raw = self.session.variables()
        return job_hosts(Variables(raw, self.session.templar(raw)), raw["groups"], groups, always=always)

    @property
    def variables(self) -> Variables:
        """Those of the first host."""
        return self._task(self.hosts[0]).variables

    def crew(self, patience: float = 0) -> Crew:
        """With `patience`, a host counts as unreachable if it has not answered after so many seconds."""
        return Crew.of(self.hosts, lambda host: self._task(host, patience), STAGE.set)

    def _task(self, host: str, patience: float = 0) -> Task:
        """It has the variables that Ansible sets in a play too, since an inventory may refer to them."""
        hosts = {name: list(self.hosts) for name in _HOST_LISTS}
        modes = {"ansible_check_mode": self.check_mode, "ansible_diff_mode": False}
        raw = {**self.session.variables(host), **hosts, **modes, **self.overrides}
        for name, added in self.added.items():
            own = Variables(raw, self.session.templar(raw)).get(name, convert.environment, {})
            raw[name] = self.session.untemplated({**own, **added})
        return Task(self.session.bind(raw, check_mode=self.check_mode), {}, patience=patience)
