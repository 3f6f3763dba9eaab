"""The controller's side of a launch, in plain Python: bring a node in, hear the decision, and follow the job."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from ...module_utils._agent.model import Invitation, Part, Request
from ...module_utils._agent.pending import Terms
from ...module_utils._job.model import Refusal
from ...module_utils._job.record import Awaited
from ...module_utils._operations.base import Target
from ...module_utils._operations.join import Join, Joined
from ...module_utils._operations.watch import Cursor, Round, Watch
from .._ansible import scratch
from .._source.source import Source
from .remote import Remote

MOST_NODES = 256
_UPLOAD_SECONDS = 3600
_LONGEST_ROUND = 300
_SLOWEST_OUTPUT = 10


@dataclass(frozen=True)
class Node:
    """One host's share of a job, as the controller has read it."""

    remote: Remote
    part: Part
    source: Source | None
    secrets: dict[str, str]

    def join(self, request: Request, invitation: Invitation | None, *, reports: bool, gives_up: bool = False) -> Joined:
        """Start the node's pending keeper. The master has no invitation, and returns the one for the workers."""
        uploads = self.source is not None and not self.source.is_small
        patience = self.part.settings.start_timeout + (_UPLOAD_SECONDS if uploads else 0)
        key = scratch.link_key(request.launch)
        terms = Terms(request, key, self.secrets, reports, patience, invitation, gives_up)
        joined: Joined = self.remote.perform_with_source(self.source, Join(self.part, terms))
        if joined.problem:
            raise Refusal.of(joined.problem)
        return joined


def watch(
    remote: Remote,
    target: Target,
    *,
    until_started: bool,
    deadline: float,
    show: Callable[[str], None] | None,
    only_master: bool,
    awaited: Awaited,
) -> Round:
    """Wait on one node. `show` gets the master's output. A deadline of 0 is none."""
    cursor, began = Cursor(), time.time()
    while True:
        left = max(deadline - time.time(), 0) if deadline else math.inf
        # Each round starts a Python on the master, so they get rarer as the job goes on.
        pace = min(1 + (time.time() - began) / 30, _SLOWEST_OUTPUT) if show and not until_started else 0
        seen = remote.perform(
            Watch(target, until_started, only_master, min(left, _LONGEST_ROUND), pace, cursor, awaited)
        )
        if show:
            show("\n".join(seen.lines))
        cursor, awaited = seen.cursor, seen.awaited
        if seen.over or (left <= _LONGEST_ROUND and time.time() >= deadline):
            return seen
