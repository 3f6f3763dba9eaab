"""The options of `ansible-playbook`, which Ansible does not pass to plugins."""

from __future__ import annotations

from ansible import context
from ansible.parsing.dataloader import DataLoader
from ansible.utils.vars import load_extra_vars


def is_syntax_check() -> bool:
    return bool(context.CLIARGS.get("syntax"))


def extra_names() -> set[str]:
    """The variables that were given with -e. Ansible has loaded them already, and does not use the loader again."""
    return {name for name in load_extra_vars(DataLoader()) if isinstance(name, str)}
