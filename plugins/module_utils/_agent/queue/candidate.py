"""A node's part while a job waits: it stands in the node's line, offers GPUs, and carries the orders out."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol, Sequence

from ..._job import notices
from ..._job.model import Cause, Launch
from ..._job.notices import Notice
from ..._job.roster import Hello
from .protocol import Order, Report, Step

PACE = 0.2
"""Seconds between two looks, for each job that is ahead. So a long line costs a node little more than a short one."""
_SLOWEST_PACE = 20.0


class Node(Protocol):
    """What a candidate does to its node. A simulation stands in for it."""

    def gpus_for(self, run: str) -> Sequence[str]:
        """Those that this run could use."""

    def notice(self) -> Notice:
        """The job's own."""

    def notices(self) -> Sequence[Notice]: ...

    def want(self, gpus: Sequence[str]) -> None: ...

    def unused(self, gpus: Sequence[str]) -> Sequence[str]:
        """Those that work, and on which no process runs."""

    def has_room(self, run: str, active: Sequence[str]) -> bool:
        """Whether anything but GPUs stands in the way of one more run."""

    def observe(self) -> Report:
        """All of a report but its turn, its offer and the answer to an order."""

    def hold(self, run: str, gpus: Sequence[str]) -> tuple[Hello, int] | None:
        """With the GPUs taken: the hello, and a free port for the link."""

    def start(self, run: str, launch: Launch) -> Launch | Cause: ...

    def undo(self, run: str, launch: Launch, cause: Cause) -> None: ...

    def release(self) -> None:
        """Let go of what `hold` has taken. A keeper that has been started keeps it."""


class Candidate:
    def __init__(self, node: Node, host: str, gpus_per_node: int | None, *, takes_any: bool = False) -> None:
        """With `takes_any`, as under `job_force`, busy GPUs are offered where there are too few free ones."""
        self._node, self._host, self._takes_any = node, host, takes_any
        self._gpus_per_node = gpus_per_node
        self._order, self._due, self._pause_until = Order(-1), 0.0, 0.0
        self.report = Report()

    def turn(self, order: Order, now: float) -> float:
        """Brings `report` up to date. Returns when to call again, unless another order comes first."""
        if order.turn != self._order.turn:
            self._order, self._due = order, now
            self.report = replace(self._carry_out(order), turn=order.turn)
            if order.step is Step.HOLD and self._host in order.picks and not self.report.hello:
                self._pause_until = now + PACE  # whatever has kept the GPUs from us may not show in an offer
        if now >= self._due:
            seen = self._node.observe()
            offer, ahead = (
                self._look(seen) if order.step in (Step.WAIT, Step.ASK) and now >= self._pause_until else (None, 0)
            )
            answer = {name: getattr(self.report, name) for name in ("turn", "hello", "link_port", "launch", "problem")}
            self.report, self._due = replace(seen, offer=offer, **answer), now + min(PACE * (ahead + 1), _SLOWEST_PACE)
        return self._due

    def look_again(self) -> None:
        self._due = 0

    def _carry_out(self, order: Order) -> Report:
        node, gpus = self._node, order.picks.get(self._host)
        if order.step is not Step.START:
            node.release()
        if order.step <= Step.WAIT or order.step is Step.END:
            node.want(node.gpus_for(order.run) if order.step is Step.WAIT else ())
        if gpus is not None and order.step is Step.HOLD:
            hello, port = node.hold(order.run, gpus) or (None, 0)
            return Report(hello=hello, link_port=port)
        if gpus is not None and order.launch and order.step is Step.START:
            started = node.start(order.run, order.launch)
            node.release()
            return Report(problem=started) if isinstance(started, Cause) else Report(launch=started)
        if gpus is not None and order.launch and order.outcome and order.outcome.cause:
            node.undo(order.run, order.launch, order.outcome.cause)
        return Report()

    def _look(self, seen: Report) -> tuple[tuple[str, ...] | None, int]:
        """The offer, and how many jobs are ahead."""
        node, run = self._node, self._order.run
        if not (seen.is_eligible and node.has_room(run, seen.active)):
            return None, 0
        usable = node.gpus_for(run)
        own, posted, needed = node.notice(), node.notices() if usable else (), self._gpus_per_node or len(usable)
        free: Sequence[str] = notices.available(own, posted, usable)
        free = node.unused(free) if free and len(free) >= needed else free
        if len(free) < needed and self._takes_any:
            free = [*free, *(gpu for gpu in usable if gpu not in free)]
        return tuple(free) if len(free) >= needed else None, len(notices.ahead_of(own, posted, usable))
