"""Ansible's inventory, variables and connections in a process that runs no playbook: the `muster` command."""

# mypy: allow-untyped-calls
from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ansible import constants
from ansible.cli import CLI
from ansible.cli.arguments import option_helpers
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.playbook.play_context import PlayContext
from ansible.playbook.task import Task
from ansible.plugins import loader
from ansible.plugins.action import ActionBase
from ansible.template import Templar
from ansible.vars.hostvars import HostVars

from ...module_utils._job.model import Refusal
from .turn import TURN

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
        self.turn = TURN
        self.on_upload: Callable[[str, int], object] = lambda _host, _size: None
        self.askpass: Callable[[], Mapping[str, str]] = dict
        """Gives the environment variables with which ssh asks its questions."""
        cli: Any = _Options(["muster", *options])
        try:
            cli.run()
            self._passwords = dict(zip(("conn_pass", "become_pass"), cli.ask_passwords(), strict=True))
            self._loader, self._inventory, self._manager = cli._play_prereqs()
        except AnsibleError as error:
            raise _unreadable(error) from None
        self.hostvars: Any = functools.cache(HostVars(self._inventory, self._manager, self._loader).__getitem__)
        self._variables: dict[str | None, dict[str, Any]] = {}

    @property
    def extra_variables(self) -> Mapping[str, Any]:
        return dict(self._manager.extra_vars)

    def variables(self, host: str | None = None) -> dict[str, Any]:
        """Not yet templated. As in a task, a host's include `ansible_user` and its like, wherever those were set."""
        if host not in self._variables:
            try:
                found = self._manager.get_vars(host=host and self._inventory.get_host(host))
            except AnsibleError as error:
                raise _unreadable(error) from None
            if host:
                with contextlib.suppress(AnsibleError):  # `action` reports it, if the host is needed
                    self._connect(Task(), found)[0].update_vars(found)
            self._variables[host] = found
        return self._variables[host]

    def untemplated(self, value: Any) -> Any:
        """The value, in which Ansible will take no text for a template."""
        return self._loader.load(json.dumps(as_text(value)), show_content=False)

    def templar(self, variables: Mapping[str, Any]) -> Any:
        return Templar(loader=self._loader, variables=dict(variables))

    def action(
        self, module: str, variables: Mapping[str, Any], options: Mapping[str, Any], *, check_mode: bool
    ) -> ActionBase:
        """One of our action plugins with a connection to the host, as Ansible makes them for a task."""
        task: Any = Task()
        task.action, task.args, task.check_mode = f"muster.train.{module}", dict(options), check_mode
        try:
            connection, context = self._connect(task, dict(variables))
        except AnsibleError as error:
            raise Refusal(str(error).strip()[:500], "Correct the host's ansible_ variables.") from None
        found: ActionBase = loader.action_loader.get(
            task.action, task, connection, context, self._loader, self.templar(variables), shared_loader_obj=loader
        )
        return found

    def _connect(self, task: Any, variables: dict[str, Any]) -> tuple[Any, Any]:
        def given(*names: str) -> dict[str, Any]:
            # From 2.19 on, templating takes what is `omit` out of a mapping. Before, `omit` is a variable.
            values = templar.template({name: variables[name] for name in names if name in variables})
            return {name: value for name, value in values.items() if value != variables.get("omit", ...)}

        def options_of(kind: str, plugin: Any) -> dict[str, Any]:
            return given(*_CONFIG.get_plugin_vars(kind, plugin._load_name))

        def plugin(kind: str, name: str, *arguments: Any) -> Any:
            found = getattr(loader, f"{kind}_loader").get(name, *arguments)
            if not found:
                raise AnsibleError(f"there is no {kind} plugin {name}")
            return found

        templar = self.templar(variables)
        host, engine = str(variables["inventory_hostname"]), getattr(templar, "_engine", templar)
        context: Any = PlayContext(passwords=self._passwords).set_task_and_variable_override(task, variables, engine)
        context.post_validate(engine)
        context.remote_addr = context.remote_addr or host
        chosen = given("ansible_connection", "ansible_become", "ansible_become_method")
        context.connection = chosen.get("ansible_connection") or task.connection
        connection = plugin("connection", context.connection, context, None)
        context.set_attributes_from_plugin(connection)
        keys = {**task.dump_attrs(), "timeout": context.timeout, "password": context.password, "retries": None}
        keys = {key: value for key, value in {**keys, "become_pass": context.become_pass}.items() if value is not None}
        prefix = f"ansible_{connection.extras_prefix}_" if connection.allow_extras else ()
        options, extras = options_of("connection", connection), [name for name in variables if name.startswith(prefix)]
        options["_extras"] = given(*(name for name in extras if name not in options))
        connection.set_options(task_keys=keys, var_options=options)
        connection._shell.set_options(task_keys=keys, var_options=options_of("shell", connection._shell))
        if task.become if chosen.get("ansible_become") is None else boolean(chosen["ansible_become"]):
            become = plugin("become", chosen.get("ansible_become_method") or task.become_method)
            become.set_options(task_keys=keys, var_options=options_of("become", become))
            connection.set_become_plugin(become)
        connection.on_upload = lambda size: self.on_upload(host, size)
        if connection.transport == "ssh" and not (connection.get_option("password") or context.password):
            build = connection._build_command
            connection._build_command = lambda *words: [*self._before_ssh(), *build(*words)]
        for name in ("exec_command", "put_file", "fetch_file"):
            setattr(connection, name, TURN.given_up()(getattr(connection, name)))
        return connection, context

    def _before_ssh(self) -> list[bytes]:
        """Not in our own environment, which local jobs inherit, and where it would take the question from sshpass."""
        settings = [os.fsencode(f"{name}={value}") for name, value in self.askpass().items()]
        return [b"env", *settings] if settings else []


def _unreadable(error: AnsibleError) -> Refusal:
    where = getattr(error, "obj", None)
    summary = str(error).strip().partition("\n\n")[0][:500]
    summary += f" ({where})" if type(where).__name__ == "Origin" else ""
    is_vault = "vault" in summary.lower() or "decrypt" in summary.lower()
    return Refusal(summary, "Give --ask-vault-pass or --vault-password-file." if is_vault else "Correct that file.")
