"""The options of `ansible-playbook`, which Ansible does not pass to plugins."""

from __future__ import annotations

from typing import Any

from ansible import constants, context
from ansible.parsing.dataloader import DataLoader
from ansible.utils.vars import load_extra_vars


def is_syntax_check() -> bool:
    return bool(context.CLIARGS.get("syntax"))


def extra_names() -> set[str]:
    """The variables that were given with -e. Ansible has loaded them already, and does not use the loader again."""
    return {name for name in load_extra_vars(DataLoader()) if isinstance(name, str)}


def given_forks() -> int | None:
    """The number of forks, unless the user has left it at Ansible's default."""
    config: Any = constants.config
    configured, origin = config.get_config_value_and_origin("DEFAULT_FORKS")
    forks: int = context.CLIARGS.get("forks", configured)
    return None if origin == "default" and forks == configured else forks
