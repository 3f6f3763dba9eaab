"""Ansible's inventory, variables and connections in a process that runs no playbook: the `muster` command."""

# mypy: allow-untyped-calls
from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ansible import constants
from ansible.cli import CLI
from ansible.cli.arguments import option_helpers
from ansible.errors import AnsibleError
from ansible.playbook.play_context import PlayContext
from ansible.playbook.task import Task
from ansible.template import Templar
from ansible.vars.hostvars import HostVars

from ...module_utils._job.model import Refusal
from .binding import Binding, bind

_CONFIG: Any = constants.config


class _Options(CLI):
    name = "muster"
    USES_CONNECTION = True  # Ansible then starts its ssh-agent, if the user has configured one

    def init_parser(self, **_unused: Any) -> None:  # type: ignore[override]
        super().init_parser()
        for group in ("inventory", "connect", "runas", "runtask", "vault", "fork"):
            getattr(option_helpers, f"add_{group}_options")(self.parser)

    def post_process_args(self, options: Any) -> Any:
        """Abstract, but not empty."""
        return super().post_process_args(options)

    def run(self) -> None:
        self.parse()


def configured(setting: str) -> Any:
    """The value of one of Ansible's settings, or None where the user has left it at its default."""
    value, origin = _CONFIG.get_config_value_and_origin(setting)
    return None if origin == "default" else value


def has_inventory() -> bool:
    return bool(configured("DEFAULT_HOST_LIST")) or any(
        map(os.path.exists, _CONFIG.get_config_value("DEFAULT_HOST_LIST"))
    )


def as_text(value: Any) -> Any:
    """For JSON in an `-e` option, so that Ansible takes no text in it for a template."""
    if isinstance(value, Mapping):
        return {name: as_text(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_text, value))
    return {"__ansible_unsafe": value} if isinstance(value, str) else value


class Session:
    """A process can have only one."""

    def __init__(self, options: Sequence[str]) -> None:
        """The options are those of `ansible-playbook`."""
        self.on_upload: Callable[[str, int, int], object] = lambda _host, _sent, _size: None
        """Hears, in any thread, how many of a file's bytes a host has been sent."""
        self.askpass: Mapping[str, str] = {}
        """The environment variables with which ssh asks its questions."""
        cli: Any = _Options(["muster", *options])
        try:
            cli.run()
            self._passwords = dict(zip(("conn_pass", "become_pass"), cli.ask_passwords(), strict=True))
            self._loader, self._inventory, self._manager = cli._play_prereqs()
        except AnsibleError as error:
            raise _unreadable(error) from None
        HostVars(self._inventory, self._manager, self._loader)  # it puts itself among every host's variables
        self._variables: dict[str | None, dict[str, Any]] = {}

    @property
    def extra_variables(self) -> Mapping[str, Any]:
        return dict(self._manager.extra_vars)

    def variables(self, host: str | None = None) -> dict[str, Any]:
        """Not yet templated."""
        if host not in self._variables:
            try:
                found = self._manager.get_vars(host=host and self._inventory.get_host(host))
            except AnsibleError as error:
                raise _unreadable(error) from None
            self._variables[host] = found
        return self._variables[host]

    def untemplated(self, value: Any) -> Any:
        """The value, in which Ansible will take no text for a template."""
        return self._loader.load(json.dumps(as_text(value)), show_content=False)

    def templar(self, variables: Mapping[str, Any]) -> Any:
        return Templar(loader=self._loader, variables=dict(variables))

    def bind(self, variables: dict[str, Any], *, check_mode: bool) -> Binding:
        """For the host that has these variables."""
        task: Any = Task()
        task.action, task.check_mode, host = "muster", check_mode, str(variables["inventory_hostname"])
        context: Any = PlayContext(passwords=self._passwords)
        binding = bind(task, variables, context, self._loader)
        connection = binding.action._connection
        connection.on_upload = lambda sent, size: self.on_upload(host, sent, size)
        if connection.transport == "ssh" and not (connection.get_option("password") or context.password):
            build = connection._build_command
            connection._build_command = lambda *words: [*self._before_ssh(), *build(*words)]
        return binding

    def _before_ssh(self) -> list[bytes]:
        """Not in our own environment, which local jobs inherit, and where it would take the question from sshpass."""
        settings = [os.fsencode(f"{name}={value}") for name, value in self.askpass.items()]
        return [b"env", *settings] if settings else []


def _unreadable(error: AnsibleError) -> Refusal:
    where = getattr(error, "obj", None)
    summary = str(error).strip().partition("\n\n")[0][:500]
    summary += f" ({where})" if type(where).__name__ == "Origin" else ""
    is_vault = "vault" in summary.lower() or "decrypt" in summary.lower()
    return Refusal(summary, "Give --ask-vault-pass or --vault-password-file." if is_vault else "Correct that file.")
