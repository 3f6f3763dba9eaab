"""What runs on a node, and who holds its GPUs."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Optional, Tuple

from .._job.model import Cause, Refusal
from .._node import gpu_usage
from .._node.gpu_usage import GpuUsage
from .base import Operation
from .look import Listing, ListJobs


@dataclass(frozen=True)
class Gpus:
    devices: Tuple[GpuUsage, ...] = ()
    problem: Optional[Cause] = None


@dataclass(frozen=True)
class Usage:
    gpus: Gpus
    listing: Listing


@dataclass(frozen=True)
class AskUsage(Operation[Usage]):
    host: str
    state_dir: str
    gpu_ignore: Tuple[str, ...] = ()

    lasts = 60  # nvidia-smi may hang

    def perform(self) -> Usage:
        try:
            gpus = Gpus(gpu_usage.of_all(os.environ, self.gpu_ignore))
        except Refusal as refusal:
            gpus = Gpus(problem=refusal.cause)
        return Usage(gpus, ListJobs(self.host, self.state_dir, limit=0).perform())


@dataclass(frozen=True)
class Ping(Operation[bool]):
    lasts = 0

    def perform(self) -> bool:
        return True
