"""What runs on a node, and who holds its GPUs."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Dict, Optional, Tuple

from .._job.model import Cause, Refusal
from .._job.record import NodeView
from .._node import gpu_usage
from .._node.gpu_usage import GpuUsage
from .base import Operation
from .look import ListJobs


@dataclass(frozen=True)
class Gpus:
    devices: Tuple[GpuUsage, ...] = ()
    problem: Optional[Cause] = None


@dataclass(frozen=True)
class Usage:
    gpus: Gpus
    jobs: Dict[str, NodeView]


@dataclass(frozen=True)
class AskUsage(Operation[Usage]):
    host: str
    state_dir: str

    def perform(self) -> Usage:
        try:
            gpus = Gpus(gpu_usage.of_all(os.environ))
        except Refusal as refusal:
            gpus = Gpus(problem=refusal.cause)
        return Usage(gpus, ListJobs(self.host, self.state_dir, limit=0).perform().jobs)
