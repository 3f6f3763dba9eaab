"""Which nodes a waiting job gets. Pure."""

from __future__ import annotations

from collections import defaultdict
from typing import Mapping

from ..._job.model import Cause, Kind, Outcome, State
from ..._job.record import NodeView
from .protocol import Report


def pick(reports: Mapping[str, Report], nodes: int, gpus: int | None) -> dict[str, tuple[str, ...]] | None:
    """The nodes with the fewest free GPUs that fit, so that whole nodes stay free. They keep the inventory's order."""
    offers = {host: report.offer for host, report in reports.items() if report.offer is not None}
    taken: dict[str, set[str]] = defaultdict(set)
    picks: dict[str, tuple[str, ...]] = {}
    for host in sorted(offers, key=lambda host: (len(offers[host]), len(reports[host].active) * (not offers[host]))):
        free = tuple(gpu for gpu in offers[host] if not gpus or gpu not in taken[reports[host].machine])[:gpus]
        if len(picks) < nodes and len(free) >= (gpus or 0):
            picks[host] = free
            taken[reports[host].machine].update(free)
    return {host: picks[host] for host in offers if host in picks} if len(picks) == nodes else None


def out_of_reach(view: NodeView) -> NodeView:
    """What a node has said before it went down still holds if the job had ended there."""
    return NodeView(view.host, "the node went down") if view.alive else view


def ending(cause: Cause) -> Outcome:
    return Outcome(State.LOST if cause.kind is Kind.LOST else State.FAILED, cause)


def left(host: str) -> Cause:
    return Cause(Kind.LOST, "the node left while the job was being started", host, remedy="Check it, and launch again.")
