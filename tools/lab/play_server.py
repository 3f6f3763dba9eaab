"""Imports Ansible and the collection once, and forks an `ansible-playbook` for each request of `warm_plays`.

A request is a line of JSON: a play to start, or the pid of one to reap. So is its answer: the pid, or the exit code.
"""

import importlib
import json
import os
import pkgutil
import sys
from typing import Any

from ansible import cli, constants
from ansible.cli import playbook
from ansible.plugins import loader

_OURS = "ansible_collections.muster.train.plugins.plugin_utils._flows"
_KINDS = ("connection", "shell", "become", "callback", "inventory")
"""A playbook loads all plugins of these kinds, and reads their options from YAML."""


def _import_all() -> None:
    loader.init_plugin_loader()
    vars(cli)["init_plugin_loader"] = lambda _paths: None  # a second call would print a warning
    for module in pkgutil.iter_modules(importlib.import_module(_OURS).__path__):
        importlib.import_module(f"{_OURS}.{module.name}")
    for kind in _KINDS:
        list(getattr(loader, f"{kind}_loader").all(class_only=True))
    loader.filter_loader.get("length")
    loader.test_loader.get("defined")


def _serve() -> Any:
    """Returns in a fork, with its request."""
    while line := sys.stdin.readline():
        request = json.loads(line)
        if isinstance(request, int):
            print(os.waitstatus_to_exitcode(os.waitpid(request, 0)[1]), flush=True)
            continue
        ready, in_fork = os.pipe()
        pid = os.fork()
        if not pid:
            os.setsid()
        os.close(in_fork)
        os.read(ready, 1)  # from now on, the play can be killed by its group
        os.close(ready)
        if not pid:
            return request
        print(pid, flush=True)
    sys.exit()


def _play(argv: list[str], environment: dict[str, str], output: str) -> None:
    with open(os.devnull) as nothing, open(output, "a") as file:
        for stream, number in ((nothing, 0), (file, 1), (file, 2)):
            os.dup2(stream.fileno(), number)
    os.environ.clear()
    os.environ.update(environment)
    # Ansible makes a run's private folder on import, and at each later look at this setting.
    settings = vars(constants)
    settings["DEFAULT_LOCAL_TMP"] = constants.config.get_config_value("DEFAULT_LOCAL_TMP", variables=settings)
    sys.argv = argv
    playbook.main()


if __name__ == "__main__":
    _import_all()
    _play(**_serve())
