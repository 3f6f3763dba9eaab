"""Lets a program under torchrun hold a rendezvous on a port of its own.

torchrun tells its ranks that its agent hosts the store. torch believes that of every port, so on any other one no rank
would host a store, and all would wait. Here torch learns which ports are the agent's, in spawned workers too.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PORTS = "_MUSTER_AGENT_PORTS"


def _limit_to_the_agents_ports(rendezvous: Any) -> None:
    """The port comes from the caller's frame: a wrapper around it would show in each stack of a waiting rank."""
    is_told, ports = getattr(rendezvous, "_torchelastic_use_agent_store", None), os.environ.get(_PORTS, "").split()

    def uses_agent_store() -> bool:
        port = sys._getframe(1).f_locals.get("port")  # pylint: disable=protected-access
        return bool(is_told and is_told()) and (port is None or str(port) in ports)

    rendezvous._torchelastic_use_agent_store = uses_agent_store  # pylint: disable=protected-access


class _ThisFile:
    """Runs in the process that unpickles it."""

    def __reduce__(self) -> Any:
        return exec, (f"{_SOURCE}\ninstall()", {"__name__": __name__, "_SOURCE": _SOURCE})


def _pass_on_to_workers(spawn: Any) -> None:
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**prepare(name), __name__: _ThisFile()}


_CHANGES = {"torch.distributed.rendezvous": _limit_to_the_agents_ports, "multiprocessing.spawn": _pass_on_to_workers}


class _Finder:
    """Changes each of those modules as soon as it has run."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in _CHANGES:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        loader: Any = spec and spec.loader

        def run_and_change(module: Any) -> None:
            del loader.exec_module
            loader.exec_module(module)
            _CHANGES[name](module)

        if loader and not isinstance(loader, type):
            loader.exec_module = run_and_change
        return spec


def install() -> None:
    for name in _CHANGES.keys() & sys.modules.keys():
        _CHANGES[name](sys.modules[name])
    sys.meta_path.insert(0, _Finder())


if "__file__" in globals():  # a worker gets the text, since the job's code folder may have changed by then
    with open(__file__, encoding="utf-8") as _file:
        _SOURCE = _file.read()
