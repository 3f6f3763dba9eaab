"""The part of a launch that gives a job its standbys. Pure."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from .._job import roster
from .._job.model import Launch, Peer, Refusal
from .._job.self_healing import is_quorum, size_for
from .._launchers.registry import engine_class
from .images import require_same_image
from .model import Plan, Probe, Request


def with_standbys(plan: Plan, gang: Sequence[Probe], spares: Sequence[Probe], request: Request) -> Plan:
    """A spare that has a problem is left out. One whose GPUs are in use stands by, since they may be free by then."""
    launch, settings = plan.launch, gang[0].settings
    members = [probe for probe in gang if probe.view.host in launch.hosts]
    # A gang on one machine talks over loopback, where a spare on another could not call it.
    everybody = roster.make([probe.hello for probe in (*members, *(it for it in spares if not it.problem))]).members
    is_local = launch.master.address.startswith("127.")
    peers = [it.peer(own.address) for it, own in zip(members, everybody if is_local else launch.members)]
    checked = [_peer_of(spare, members[0]) for spare in spares]
    peers += [each for each in checked if isinstance(each, Peer)]
    notes = [each for each in checked if isinstance(each, str)]
    size = settings.value("job_nodes") or len(members)
    launch = replace(launch, standbys=tuple(peers), full_size=launch.full_size or size)
    launch = replace(launch, pool=launch.pool or tuple(probe.view.host for probe in gang))
    if not request.heal:
        _require_sizes_fit(launch, gang[0])
        notes += _limits(replace(launch, members=launch.members[:size]), gang[0])
    return replace(plan, launch=launch, notes=(*plan.notes, *notes))


def _peer_of(spare: Probe, master: Probe) -> Peer | str:
    """Or else the note that says why it is left out."""
    try:
        if spare.problem:
            raise Refusal.of(spare.problem)
        require_same_image([master, spare])
        pair = roster.make([master.hello, spare.hello]).members
        engine_class(master.settings).check_gang([master.facts, spare.facts], pair)
    except Refusal as refusal:
        return f"{spare.view.host} cannot be a spare: {refusal.cause.summary}. {refusal.cause.remedy}"
    return spare.peer(pair[1].address)


def _require_sizes_fit(launch: Launch, master: Probe) -> None:
    for name in ("job_min_nodes", "job_node_counts"):
        given = master.settings.value(name) or 0
        most = max(given) if isinstance(given, (list, tuple)) else given
        if most > launch.full_size:
            summary = f"{name} has {most}, and the job has {launch.full_size} nodes"
            raise Refusal(summary, "Lower it. A job never grows beyond the size of its launch.")


def _limits(launch: Launch, master: Probe) -> list[str]:
    notes = []
    if not is_quorum(launch, launch.hosts[1:]):
        notes.append("The job cannot survive the loss of its master: choosing another takes three members or more.")
    if not size_for(len(launch.standbys) - 1, launch, master.settings):
        notes.append(
            "The job has no spare and may not shrink, so a dead node ends it. "
            "Add a host of the spares group to the play, or set job_min_nodes."
        )
    return notes
