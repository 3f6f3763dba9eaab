"""A task on one host, with the connection, `become` and `environment` that Ansible would give it there."""

# mypy: allow-untyped-calls
from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.plugins import loader as plugins
from ansible.plugins.action import ActionBase
from ansible.template import Templar

from ...module_utils._job.model import Refusal

_CONFIG: Any = constants.config


@dataclass(frozen=True)
class Binding:
    action: Any
    """Its methods reach the host."""
    variables: Mapping[str, Any]
    """Not yet templated."""

    @property
    def templar(self) -> Any:
        return self.action._templar

    @property
    def options(self) -> Mapping[str, Any]:
        return dict(self.action._task.args)

    @property
    def check_mode(self) -> bool:
        return bool(self.action._task.check_mode)

    @property
    def no_log(self) -> bool:
        return bool(self.action._task.no_log)


class _Carrier(ActionBase):
    def run(self, tmp: str | None = None, task_vars: Any = None) -> dict[str, Any]:
        raise NotImplementedError("It only lends its connection.")


def bind(task: Any, variables: dict[str, Any], context: Any, loader: Any) -> Binding:
    """The task's keywords have been templated. `variables` gets `ansible_user` and its like, as in a playbook."""
    host = str(variables["inventory_hostname"])
    delegate = variables.get("ansible_delegated_vars", {}).get(task.delegate_to)
    templar = Templar(loader=loader, variables=dict(delegate or variables))
    engine = getattr(templar, "_engine", templar)
    try:
        context = context.set_task_and_variable_override(task, variables, engine)
        context.post_validate(engine)
        context.remote_addr = context.remote_addr or host
        connection = _connection(task, delegate or variables, context, templar)
    except AnsibleError as error:
        raise Refusal(str(error).strip()[:500], "Correct the host's ansible_ variables.", host=host) from None
    connection.update_vars(variables)
    own = Templar(loader=loader, variables=dict(variables))
    return Binding(_Carrier(task, connection, context, loader, own, plugins), variables)


def _connection(task: Any, variables: Mapping[str, Any], context: Any, templar: Any) -> Any:
    def given(*names: str) -> dict[str, Any]:
        # From 2.19 on, templating takes what is `omit` out of a mapping. Before, `omit` is a variable.
        values = templar.template({name: variables[name] for name in names if name in variables})
        return {name: value for name, value in values.items() if value != variables.get("omit", ...)}

    def options_of(kind: str, plugin: Any) -> dict[str, Any]:
        return given(*_CONFIG.get_plugin_vars(kind, plugin._load_name))

    chosen = given("ansible_connection", "ansible_become", "ansible_become_method")
    context.connection = chosen.get("ansible_connection") or task.connection
    connection = _plugin("connection", context.connection, context, None)
    context.set_attributes_from_plugin(connection)
    keys = {**task.dump_attrs(), "timeout": context.timeout, "password": context.password, "retries": None}
    keys = {key: value for key, value in {**keys, "become_pass": context.become_pass}.items() if value is not None}
    prefix = f"ansible_{connection.extras_prefix}_" if connection.allow_extras else ()
    options, extras = options_of("connection", connection), [name for name in variables if name.startswith(prefix)]
    options["_extras"] = given(*(name for name in extras if name not in options))
    connection.set_options(task_keys=keys, var_options=options)
    connection._shell.set_options(task_keys=keys, var_options=options_of("shell", connection._shell))
    if task.become if chosen.get("ansible_become") is None else boolean(chosen["ansible_become"]):
        become = _plugin("become", chosen.get("ansible_become_method") or task.become_method)
        become.set_options(task_keys=keys, var_options=options_of("become", become))
        connection.set_become_plugin(become)
    return connection


def _plugin(kind: str, name: str, *arguments: Any) -> Any:
    found = getattr(plugins, f"{kind}_loader").get(name, *arguments)
    if not found:
        raise AnsibleError(f"there is no {kind} plugin {name}")
    return found
