"""One host's part in a step: its variables, its connection, and what it tells the verdict."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ansible.utils.display import Display

from ...module_utils._job.model import Cause, Refusal
from ...module_utils._job.record import NodeView
from ...module_utils._job.terminal import printable
from ...module_utils._operations.base import Target
from .._ansible.binding import Binding
from .._ansible.command_line import extra_names
from .._ansible.connection import TaskConnection
from .._launch.answers import Answer
from .._launch.remote import Remote, UnreachableError
from .._variables import convert
from .._variables.hosts import job_hosts
from .._variables.reader import Variables

if TYPE_CHECKING:
    from ...module_utils._job.settings import Settings
    from .._source.source import Source

Spec = Mapping[str, Mapping[str, Any]]
"""A module's argument spec. An option with the key `variable` takes that variable's place."""


class Task:
    def __init__(self, binding: Binding, spec: Spec, default_name: str = "", patience: float = 0) -> None:
        """With `patience`, a host counts as unreachable if it has not answered after so many seconds."""
        raw, options = binding.variables, binding.options
        given = {keys["variable"]: (name, options.get(name)) for name, keys in spec.items() if "variable" in keys}
        self.variables = Variables(raw, binding.templar, given)
        self.host = "".join(list(raw["inventory_hostname"]))
        self.groups: Mapping[str, Sequence[str]] = raw["groups"]
        self.play_hosts = [str(host) for host in raw["ansible_play_hosts_all"]]
        self.check_mode, self._no_log, self._default_name = binding.check_mode, binding.no_log, default_name
        python = self.variables.get("ansible_python_interpreter", convert.text, "auto")
        is_login_node = self.host in self.groups.get("slurm_login", ())
        self.connection = TaskConnection(binding.action, self.host)
        self.remote = Remote(self.connection, self.host, python, patience, asks_slurm=is_login_node)
        self.answer = Answer(self.host)
        self.recorded: tuple[Settings, Source | None] | None = None
        """What a rerun launches, in place of what the variables say."""

    def having(self, fixed: Mapping[str, Any], recorded: tuple[Settings, Source | None] | None = None) -> Task:
        task = self.anew()
        task.variables, task.recorded = self.variables.having(fixed), recorded
        return task

    def anew(self) -> Task:
        """For the next step, with nothing told yet."""
        task = copy.copy(self)
        task.answer = Answer(self.host)
        return task

    def job_name(self, default: str | None = None) -> str:
        """The task's own, else the variable, else the default, else that of the task before in an AWX workflow."""
        self.variables.require_intact()
        name: str | None = self.variables.read("job_name") or self._default_name or default
        if name is None and (earlier := self.variables.get("muster_job", convert.mapping)):
            name = Variables(earlier).get("name", convert.job_name)
        if name is None:
            raise Refusal("job_name is not set", "Add -e job_name=NAME. The status playbook lists the jobs.")
        self.tell(name=name)
        return name

    @property
    def state_dir(self) -> str:
        return self.variables.read("job_state_dir") or ""

    @property
    def target(self) -> Target:
        return Target(self.job_name(), self.host, self.state_dir)

    @property
    def owner(self) -> str | None:
        """Whose jobs may be ended; None for anybody's."""
        return None if self.variables.force else self.variables.owner

    @property
    def names_hosts(self) -> bool:
        return bool(self.variables.read("job_hosts"))

    def job_hosts(self, *groups: str) -> list[str]:
        """Those of job_hosts, else of these groups, within --limit."""
        return job_hosts(self.variables, self.groups, groups, always=False)

    def tell(self, **fields: Any) -> None:
        if "view" in fields:
            fields["login"] = self.remote.login
        self.answer = replace(self.answer, **fields)

    def fail(self, refusal: Refusal) -> Cause:
        cause = self.as_written(replace(refusal.cause, host=refusal.cause.host or self.host))
        self.tell(problem=cause)
        if isinstance(refusal, UnreachableError):
            self.tell(view=NodeView(self.host, unreachable=cause.summary))
        return cause

    def as_written(self, cause: Cause) -> Cause:
        """The cause, naming the task's options where the user gave those instead of variables."""
        reword = self.variables.as_written
        return replace(cause, summary=reword(cause.summary), remedy=reword(cause.remedy))

    def require_well_spelt(self) -> None:
        for strange in self.variables.require_well_spelt():
            self.warn(f"{strange} is not a variable of muster.train, and has no effect on the job.")
        for bare in self.variables.without_prefix(extra_names()):
            self.warn(f"{bare} is not a variable of muster.train. Did you mean job_{bare}?")

    def show(self, text: str) -> None:
        if text and not self._no_log:
            Display().display(printable(text))

    def warn(self, text: str) -> None:
        Display().warning(text)
