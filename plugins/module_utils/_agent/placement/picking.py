"""The leader's side of a placement: from the nodes' offers to a launch. Pure."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Mapping

from ..._job import roster
from ..._job.model import Launch
from ..._job.settings import Settings
from .protocol import Ask, Bulletin

Heard = Mapping[str, Bulletin]
"""The last bulletin of each host that answers, and the leader's own."""


def place(launch: Launch, ask: Ask, heard: Heard, nodes: int, settings: Settings) -> tuple[Ask, Launch | None]:
    """The ask with its picks, and the launch once every pick is locked. Raises Refusal if the picks have no network."""
    picks = _pick(heard, nodes, settings.value("job_gpus_per_node"))
    ask = replace(ask, launch=launch.id, picks=picks)
    offers = [offer for host, gpus in picks.items() if (offer := heard[host].offer) and offer.locked == gpus]
    if len(offers) < nodes:
        return ask, None
    made = roster.make([offer.hello for offer in offers if offer.hello])
    return ask, replace(launch, members=made.members, port=made.port, link_port=offers[0].link_port, public_key="")


def _pick(heard: Heard, nodes: int, gpus: int | None) -> dict[str, tuple[str, ...]]:
    """The nodes with the fewest free GPUs that fit, so that whole nodes stay free. They keep their order."""
    offers = {host: each.offer for host, each in heard.items() if each.offer and each.offer.gpus is not None}
    sizes = {host: len(offer.gpus or ()) for host, offer in offers.items()}
    taken: dict[str, set[str]] = defaultdict(set)
    picks: dict[str, tuple[str, ...]] = {}
    for host in sorted(offers, key=lambda host: (sizes[host], 0 if sizes[host] else len(heard[host].active))):
        on_machine = taken[offers[host].machine]
        free = tuple(gpu for gpu in offers[host].gpus or () if not gpus or gpu not in on_machine)[:gpus]
        if len(picks) < nodes and len(free) >= (gpus or 0):
            picks[host] = free
            on_machine.update(free)
    return {host: picks[host] for host in offers if host in picks} if len(picks) == nodes else {}
