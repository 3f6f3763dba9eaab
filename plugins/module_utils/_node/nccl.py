"""Which network NCCL would use for its sockets on this node if the launch named none."""

from __future__ import annotations

import contextlib
import re
from typing import Mapping

from . import network

_SITE_FILE = "/etc/nccl.conf"
_SETTING = re.compile(r"^NCCL_SOCKET_IFNAME=(\S+)", re.MULTILINE)


def site_choice(environ: Mapping[str, str], home: str) -> dict[str, str]:
    """As a variable, which beats the launch's default and also reaches a container. Empty if nothing is chosen."""
    for path in (environ.get("NCCL_CONF_FILE") or f"{home}/.nccl.conf", _SITE_FILE):
        with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            for interfaces in _SETTING.findall(file.read()):
                return {"NCCL_SOCKET_IFNAME": interfaces}
    # NCCL itself prefers IP over InfiniBand to all else.
    has_infiniband = any(address.interface.startswith("ib") for address in network.addresses())
    return {"NCCL_SOCKET_IFNAME": "ib"} if has_infiniband else {}
