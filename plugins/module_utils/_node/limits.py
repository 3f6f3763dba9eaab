"""Limits of a process: `job_ulimits` as the numbers that setrlimit(2) takes, and room for open files."""

from __future__ import annotations

import os
import resource
from typing import Mapping

from .._job.model import Refusal

NAMES = (
    "as", "core", "cpu", "data", "fsize", "memlock", "msgqueue", "nice", "nofile", "nproc", "rss", "rtprio", "rttime",
    "sigpending", "stack",
)  # fmt: skip
UNLIMITED = "unlimited"
HIGHEST = "max"


def resolve(limits: Mapping[str, str]) -> list[tuple[int, int, int]]:
    """(resource, soft, hard) for each limit; a value is `SOFT` or `SOFT:HARD`."""
    resolved = []
    for name, text in limits.items():
        which = getattr(resource, f"RLIMIT_{name.upper()}")
        ceiling = resource.getrlimit(which)[1]
        values = [{UNLIMITED: resource.RLIM_INFINITY, HIGHEST: ceiling}.get(part, part) for part in text.split(":")]
        soft = int(values[0])
        hard = int(values[1]) if values[1:] else max(soft, ceiling, key=_size)
        if _size(hard) > _size(ceiling) and not _may_raise_limits():
            raise Refusal(
                f"the {name} limit cannot be {text}: this user's hard limit is {ceiling}",
                f"Raise it in /etc/security/limits.conf, or lower {name} in job_ulimits.",
            )
        resolved.append((which, soft, hard))
    return resolved


def _size(limit: int) -> float:
    return float("inf") if limit == resource.RLIM_INFINITY else limit


def _may_raise_limits() -> bool:
    cap_sys_resource = 1 << 24
    with open(f"/proc/{os.getpid()}/status", encoding="utf-8", errors="replace") as file:
        return any(line.startswith("CapEff:") and int(line.split()[1], 16) & cap_sys_resource for line in file)


def allow_files(wanted: int) -> None:
    """Raise the limit on open files. No further than needed, since ranks inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard)), hard))
