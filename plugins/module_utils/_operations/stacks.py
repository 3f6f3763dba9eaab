"""Where a running job's ranks are, from the file that each keeper keeps fresh."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass
from typing import Tuple

from .._job.codec import decode
from .._job.folder import STACKS
from .._job.health import Stack
from .._job.record import NodeView
from .base import Operation, Target
from .look import Look


@dataclass(frozen=True)
class Stacks:
    view: NodeView
    stacks: Tuple[Stack, ...]


@dataclass(frozen=True)
class AskStacks(Operation[Stacks]):
    target: Target

    lasts = 0

    def perform(self) -> Stacks:
        view = Look(self.target).perform()
        record, stacks = view.record, []
        for node in () if record is None else record.logged_nodes:
            with contextlib.suppress(OSError, ValueError), open(
                f"{os.path.dirname(node.log or '')}/{STACKS}", "rb"
            ) as file:
                stacks += [decode(Stack, each) for each in json.load(file)]
        return Stacks(view, tuple(stacks))
