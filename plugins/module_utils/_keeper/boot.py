"""What a module hands to a new keeper. It holds secrets, so it is never stored."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass, field
from typing import Dict, Optional, Tuple

from .._job.folder import JobFolder, open_private
from .._job.model import Launch
from .._job.plan import Site
from .._job.settings import Settings
from .._node.gpus import Gpu

READY = b"ready\n"


@dataclass(frozen=True)
class Boot:
    settings: Settings
    launch: Launch
    site: Site
    folder: JobFolder
    key: str
    secrets: Dict[str, str]
    listener: Optional[int]
    """The inherited socket of the link, on a master with workers."""
    hold_until: float
    """No rank starts before this uptime: by then the leases of an earlier launch have run out."""
    gpus: Tuple[Gpu, ...]
    """As they were before the job."""
    versions: Dict[str, str] = field(default_factory=dict)
    reservation: Tuple[int, ...] = ()
    """Inherited sockets, which hold the GPUs until both keeper and guardian have ended."""
    checkpoints: str = ""
    """The job's lasting folder of that name, where `folder` goes with the allocation."""


def say_ready(folder: JobFolder) -> None:
    with contextlib.suppress(BrokenPipeError):  # the controller may have gone
        os.write(1, READY)
    detach(folder.keeper_log)


def detach(errors: str) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1, 2):
        os.dup2(nothing, fd)
    with contextlib.suppress(OSError):
        os.dup2(open_private(errors, os.O_WRONLY | os.O_APPEND), 2)
