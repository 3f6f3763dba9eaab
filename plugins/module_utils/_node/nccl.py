"""What NCCL's own files choose on this node, and our defaults where they choose nothing."""

from __future__ import annotations

import contextlib
import re
from typing import Mapping

from . import network

_SITE_FILE = "/etc/nccl.conf"


def site_choice(environ: Mapping[str, str], home: str) -> dict[str, str]:
    """NCCL's interface, if it has one, as a variable: that beats the launch's default and reaches a container."""
    interfaces = _configured("NCCL_SOCKET_IFNAME", environ, home)
    if interfaces:
        return {"NCCL_SOCKET_IFNAME": interfaces}
    # NCCL itself prefers IP over InfiniBand to all else.
    has_infiniband = any(address.interface.startswith("ib") for address in network.addresses())
    return {"NCCL_SOCKET_IFNAME": "ib"} if has_infiniband else {}


def log_level(environ: Mapping[str, str], home: str) -> dict[str, str]:
    """NCCL is silent by default, and its warning is often the only line that says whose fault a failure is."""
    return {"NCCL_DEBUG": _configured("NCCL_DEBUG", environ, home) or "WARN"}


def _configured(name: str, environ: Mapping[str, str], home: str) -> str:
    for path in (environ.get("NCCL_CONF_FILE") or f"{home}/.nccl.conf", _SITE_FILE):
        with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            for value in re.findall(rf"^{name}=(\S+)", file.read(), re.MULTILINE):
                return str(value)
    return ""
