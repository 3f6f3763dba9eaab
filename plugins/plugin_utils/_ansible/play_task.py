"""The task that a fork of `ansible-playbook` runs, as each of the play's other hosts would run it."""

# mypy: allow-untyped-calls
from __future__ import annotations

import functools
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.playbook.handler import Handler
from ansible.playbook.task_include import TaskInclude
from ansible.template import Templar

from ...module_utils._job.model import Refusal
from .binding import Binding, bind

_OF_THE_FORK = ("ansible_search_path", "ansible_loop", "ansible_loop_var", "ansible_index_var")
"""Variables that the fork has added. The last two also name one each."""


class PlayTask:
    def __init__(self, action: Any, variables: Mapping[str, Any]) -> None:
        self._own, self._task, self._loader = Binding(action, variables), action._task, action._loader
        self._manager = self._task.get_variable_manager()
        self._variables_of = functools.cache(self._read_variables)
        self.host = "".join(list(variables["inventory_hostname"]))
        self.id = str(self._task._uuid)
        """The same on every host, and different for every task."""
        threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()

    @functools.cached_property
    def hosts(self) -> list[str]:
        """Those of the play's present batch that no `when` keeps from the task."""
        conditions = [each for each in self._conditions() if self._holds(each, self._own.variables)]
        return [
            host
            for host in ("".join(list(host)) for host in self._own.variables["ansible_play_batch"])
            if all(self._holds(condition, self._variables_of(host)) for condition in conditions)
        ]

    @property
    def forked_hosts(self) -> list[str]:
        """Those for which Ansible starts a fork: not all, under `run_once` and in a handler."""
        if self._task.run_once:
            return []
        notified = {host.name for host in self._task.notified_hosts} if isinstance(self._task, Handler) else self.hosts
        return [host for host in self.hosts if host in notified]

    def bind(self, host: str) -> Binding:
        """Ansible has templated this fork's task in place, so another host's is loaded again."""
        if host == self.host:
            return self._own
        own, variables = self._task, dict(self._variables_of(host))
        templar = Templar(loader=self._loader, variables=variables)
        engine = getattr(templar, "_engine", templar)
        try:
            task = type(own).load(own._ds, own._parent, own._role, variable_manager=self._manager, loader=self._loader)
            delegated, task.delegate_to = self._manager.get_delegated_vars_and_hostname(engine, task, variables)
            variables.update(delegated)
            task.post_validate(engine)
            if engine is templar:
                task.args = _completed_as_before_2_19(task, templar, variables["omit"])
        except AnsibleError as error:
            why = "" if own.no_log else f": {str(error).strip().splitlines()[0][:300]}"
            raise Refusal(f"Ansible cannot template the task there{why}", "Define what it refers to.") from None
        worker: Any = multiprocessing.current_process()  # its context has none of this host's passwords
        return bind(task, variables, worker._play_context, self._loader)

    def _read_variables(self, host: str) -> Mapping[str, Any]:
        own = self._own.variables
        if host == self.host:
            return own
        batch, play = own["ansible_play_batch"], own["ansible_play_hosts_all"]
        found = self._manager.get_vars(
            self._task.get_play(), self._manager._inventory.get_host(host), self._task, _hosts=batch, _hosts_all=play
        )
        names = (*_OF_THE_FORK, *(own.get(name, "") for name in _OF_THE_FORK[2:]))
        return {**found, **{name: own[name] for name in names if name in own}}

    def _conditions(self) -> Iterator[Any]:
        """The task's own, and those of the includes that have led to it, which it does not inherit."""
        yield from self._task.when
        parent = self._task._parent
        while parent:
            yield from parent.when if isinstance(parent, TaskInclude) else ()
            parent = parent._parent

    def _holds(self, condition: Any, variables: Mapping[str, Any]) -> bool:
        templar: Any = Templar(loader=self._loader, variables=dict(variables))
        try:
            if isinstance(condition, bool) or not condition:
                return condition is not False
            if hasattr(templar, "evaluate_conditional"):
                return bool(templar.evaluate_conditional(condition))
            return bool(self._task._check_conditional(condition, templar, dict(variables)))
        except AnsibleError:  # the host's own fork reports it
            return False


def _end_with(playbook: int) -> None:
    """From 2.19 on a fork has a session of its own, and would go on with a whole flow after its playbook was killed."""
    while os.getppid() == playbook:
        time.sleep(0.05)
    os.kill(0 if os.getpgrp() == os.getpid() else os.getpid(), signal.SIGKILL)


def _completed_as_before_2_19(task: Any, templar: Any, omit: str) -> Any:
    """With `module_defaults`, and without what is `omit`. Later releases do both while they template the task."""
    from ansible.executor import module_common, task_executor  # noqa: PLC0415 - these names are gone in later ones

    groups = task.get_play()._action_groups
    arguments = module_common.get_action_args_with_defaults(  # type: ignore[attr-defined]
        task.resolved_action, task.args, task.module_defaults, templar, action_groups=groups
    )
    return task_executor.remove_omit(arguments, omit)  # type: ignore[attr-defined]
