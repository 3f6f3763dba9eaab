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


CHANGES = {"torch.distributed.rendezvous": _limit_to_the_agents_ports}
