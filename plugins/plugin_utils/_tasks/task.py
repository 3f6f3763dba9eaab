"""What every action shares: its options, its host, and a result that later steps can read even if it failed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ...module_utils._job.codec import encode
from ...module_utils._job.model import Cause, Refusal
from ...module_utils._job.record import NodeView
from ...module_utils._job.terminal import printable
from ...module_utils._operations.base import Target
from .._ansible.command_line import extra_names
from .._ansible.connection import TaskConnection
from .._ansible.plugin import keywords_of, templar_of
from .._launch.answers import KEY, Answer, gather, seal
from .._launch.remote import Remote, UnreachableError
from .._variables import convert
from .._variables.hosts import job_hosts
from .._variables.options import option_for
from .._variables.reader import Variables

NAME = option_for("job_name")
REGISTERED = {"type": "list", "elements": "str", "required": True}


class Task:
    def __init__(self, action: ActionBase, task_vars: Mapping[str, Any], spec: Mapping[str, Mapping[str, Any]]) -> None:
        self._action = action
        # The validator refuses a vault's text or a date inside a `no_log` option. An action logs no option anyway.
        plain = {name: {**keys, "no_log": False} for name, keys in spec.items()}
        self.task_vars, self.options = task_vars, action.validate_argument_spec(plain)[1]
        given = {keys["variable"]: (name, self.options[name]) for name, keys in spec.items() if "variable" in keys}
        self.variables = Variables(task_vars, templar_of(action), given)
        keywords = keywords_of(action)
        self.id, self.check_mode, self._no_log = keywords.id, keywords.check_mode, keywords.no_log
        self.run_once, self.in_loop, self.throttle = keywords.run_once, keywords.in_loop, keywords.throttle
        self.host = "".join(list(task_vars["inventory_hostname"]))
        self.answer = Answer(self.host, engine=self.options.get("engine"))

    @cached_property
    def remote(self) -> Remote:
        python = self.variables.get("ansible_python_interpreter", convert.text, "auto")
        return Remote(TaskConnection(self._action, self.host), self.host, python)

    def job_name(self, default: str | None = None) -> str:
        """The task's own, else the variable, else the default, else that of the task before in an AWX workflow."""
        self.variables.require_intact()
        name: str | None = self.variables.read("job_name") or default
        if name is None and "muster_job" in self.task_vars:
            name = Variables(self.variables.get("muster_job", convert.mapping, {})).get("name", convert.job_name)
        if name is None:
            raise Refusal("job_name is not set", "Add -e job_name=NAME. The status playbook lists the jobs.")
        self.tell(name=name)
        return name

    @property
    def state_dir(self) -> str:
        return self.variables.read("job_state_dir") or ""

    @property
    def target(self) -> Target:
        return self.target_of(self.job_name())

    def target_of(self, name: str) -> Target:
        return Target(name, self.host, self.state_dir)

    @property
    def owner(self) -> str | None:
        """Whose jobs may be ended; None for anybody's."""
        return None if self.variables.force else self.variables.owner

    @property
    def names_hosts(self) -> bool:
        return self.variables.get("job_hosts", bool, default=False) is True

    def job_hosts(self, *groups: str) -> list[str]:
        """Those of job_hosts, else of these groups, within --limit."""
        return job_hosts(self.variables, self.task_vars["groups"], groups, always=False)

    def registered(self) -> list[Answer]:
        return gather(self.task_vars, self.options["registered"])

    def tell(self, **fields: Any) -> None:
        """Add to what later steps learn from this one."""
        if "view" in fields:
            fields["login"] = self.remote.login
        self.answer = replace(self.answer, **fields)

    def fail(self, refusal: Refusal) -> dict[str, Any]:
        """The task's result. Later steps learn the cause too."""
        cause = self.as_written(replace(refusal.cause, host=refusal.cause.host or self.host))
        self.tell(problem=cause)
        if isinstance(refusal, UnreachableError):
            self.tell(view=NodeView(self.host, unreachable=cause.summary))
        return {"changed": False, "failed": True, "msg": str(cause), "cause": encode(cause)}

    def as_written(self, cause: Cause) -> Cause:
        """The cause, naming the task's options where the user gave those instead of variables."""
        reword = self.variables.as_written
        return replace(cause, summary=reword(cause.summary), remedy=reword(cause.remedy))

    def require_well_spelt(self) -> None:
        for strange in self.variables.require_well_spelt():
            Display().warning(f"{strange} is not a variable of muster.train, and has no effect on the job.")
        for bare in self.variables.without_prefix(extra_names()):
            Display().warning(f"{bare} is not a variable of muster.train. Did you mean job_{bare}?")

    def show(self, text: str) -> None:
        if text and not self._no_log:
            Display().display(printable(text))


def run_task(
    action: ActionBase,
    task_vars: Mapping[str, Any] | None,
    body: Callable[[Task], dict[str, Any]],
    **options: Mapping[str, Any],
) -> dict[str, Any]:
    task = Task(action, task_vars or {}, options)
    try:
        result = {"changed": False, **body(task)}
    except Refusal as refusal:
        result = task.fail(refusal)
    return {**result, KEY: seal(task.answer)}
