"""From the nodes' inspections to the network that a launch would choose, and the groups of the all-reduce. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...module_utils._job import addressing
from ...module_utils._job.addressing import Address
from ...module_utils._job.model import Cause, Member, Refusal
from ...module_utils._operations.preflight.all_reduce import Schedule, Seat
from ...module_utils._operations.preflight.inspect_node import Inspection
from ...module_utils._operations.preflight.reach import Peer
from .model import AllReducePlan, Check, Group, Layout
from .options import PreflightOptions

_MEGABYTES = {"nccl": 256, "gloo": 16}


def lay_out(nodes: Mapping[str, Inspection], options: PreflightOptions) -> Layout:
    addresses, problems = _addresses(nodes)
    members = {
        host: Member(host, address.ip, address.interface, len(nodes[host].info.gpus) or 1)
        for host, address in addresses.items()
    }
    peers = tuple(
        Peer(host, member.address, echo_server.name, echo_server.ports)
        for host, member in members.items()
        if (echo_server := nodes[host].echo_server)
    )
    able = {peer.host: nodes[peer.host] for peer in peers if not why_left_out(nodes[peer.host], options)}
    all_reduce = _plan_all_reduce(able, options) if options.all_reduce and able else None
    if all_reduce and all_reduce.backend == "gloo":
        members = {host: replace(member, procs=1) for host, member in members.items()}
    return Layout(members, peers, tuple(problems), all_reduce)


def why_left_out(node: Inspection, options: PreflightOptions) -> str:
    """Of the all-reduce, which must not take memory from another's job."""
    if node.settings.image:
        return "it cannot run in job_image"
    if "torch" not in node.info.versions:
        return "it has no torch"
    if Check.GPUS in node.problems:
        return "its GPUs cannot be listed"
    return "a GPU is in use" if node.info.gpu_users and Check.GPUS_IN_USE not in options.ignore else ""


def rounds(hosts: Sequence[str]) -> list[Group]:
    """Each node alone, then with each of its two neighbours in a ring, then all together.

    A faulty node spoils both of its pairs, and each of its neighbours has another pair to show that it is sound.
    """
    count = len(hosts)
    groups = [Group(0, (host,)) for host in hosts]
    for index in range(count if count > 2 else 0):
        closes_odd_ring = count % 2 and index == count - 1
        groups.append(Group(3 if closes_odd_ring else 1 + index % 2, (hosts[index], hosts[(index + 1) % count])))
    if count > 1:
        groups.append(Group(max(group.round for group in groups) + 1, tuple(hosts)))
    return sorted(groups, key=lambda group: group.round)


def schedule_of(host: str, members: Mapping[str, Member], all_reduce: AllReducePlan) -> Schedule:
    def seat(group: Group) -> Seat:
        procs = [members[each].procs for each in group.hosts]
        first_rank = sum(procs[: group.hosts.index(host)])
        return Seat(group.round, members[group.hosts[0]].address, group.port, first_rank, sum(procs))

    seats = tuple(seat(group) for group in all_reduce.groups if host in group.hosts)
    return Schedule(all_reduce.backend, members[host].procs, all_reduce.megabytes, all_reduce.round_seconds, seats)


def _plan_all_reduce(nodes: Mapping[str, Inspection], options: PreflightOptions) -> AllReducePlan:
    backend = "nccl" if all(node.info.gpus for node in nodes.values()) else "gloo"
    groups = (replace(group, port=nodes[group.hosts[0]].spare_ports[group.round]) for group in rounds(list(nodes)))
    # With few forks the last node starts well after the first.
    lag = (options.turns(len(nodes)) - 1) * (1 + max(node.seconds for node in nodes.values()))
    return AllReducePlan(
        backend, options.all_reduce_mb or _MEGABYTES[backend], options.all_reduce_timeout + lag, tuple(groups)
    )


def _addresses(nodes: Mapping[str, Inspection]) -> tuple[dict[str, Address], list[Cause]]:
    """A node that has no place on the network is left out, so that the others are still tested."""
    candidates = {
        host: addressing.Candidate(host, node.info.addresses, node.network_id, node.settings.network)
        for host, node in nodes.items()
    }
    problems: list[Cause] = []
    while candidates:
        try:
            return dict(zip(candidates, addressing.choose(list(candidates.values())), strict=True)), problems
        except Refusal as refusal:
            problems.append(refusal.cause)
            del candidates[refusal.cause.host or next(iter(candidates))]
    return {}, problems
