"""Which address and interface each node uses for the job."""

from __future__ import annotations

import ipaddress
from dataclasses import dataclass
from typing import Sequence, Tuple

from .model import Refusal

# Bridges inside a node have the same subnet on all nodes, and lead to none of the others.
_LOCAL_BRIDGES = ("docker", "br-", "virbr", "veth", "cni", "flannel", "cali", "podman", "lxc", "lxd", "kube")


@dataclass(frozen=True)
class Address:
    interface: str
    ip: str
    prefix: int
    ssh: bool = False
    """The controller's connection arrived here."""
    default_route: bool = False


@dataclass(frozen=True)
class Candidate:
    host: str
    addresses: Tuple[Address, ...] = ()
    network_id: str = ""
    """Equal for hosts that share a loopback interface."""
    network: str = ""
    """Its `job_network`."""


def choose(nodes: Sequence[Candidate]) -> list[Address]:
    one_machine = len({node.network_id for node in nodes}) == 1
    if one_machine and not any(node.network for node in nodes):
        return [_preferred(_named(node, "127.0.0.0/8")) for node in nodes]
    options = [_named(node, node.network) if node.network else _usable(node) for node in nodes]
    shared = []
    for first in sorted(options[0], key=_preference):
        peers = [[address for address in each if _subnet(address) == _subnet(first)] for each in options]
        if all(peers) and _distinct(nodes, chosen := [first, *map(_preferred, peers[1:])]):
            shared.append(chosen)
    if shared:  # preferably on interfaces whose first addresses meet too
        return min(shared, key=lambda each: len(set(map(_subnet, map(first_on_interface, nodes, each)))) > 1)
    # No subnet in common: a routed network.
    chosen = list(map(_preferred, options))
    if not _distinct(nodes, chosen):
        raise Refusal(
            f"two nodes would both use the address {_repeated(chosen)}",
            "Set job_network to a subnet or interface that joins the nodes.",
            host=nodes[0].host,
        )
    return chosen


def on_interface(node: Candidate, address: Address) -> list[Address]:
    """All that share an interface with this one. `eth0:1` is a label on `eth0`."""
    device = address.interface.partition(":")[0]
    return [each for each in node.addresses if each.interface.partition(":")[0] == device]


def first_on_interface(node: Candidate, address: Address) -> Address:
    """The one that gloo, NCCL and Open MPI use, since they take only a name."""
    return on_interface(node, address)[0]


def reachable_at(server: Candidate, client: Candidate) -> list[str]:
    """Where to call a node before the job's network has been chosen."""
    if server.network_id == client.network_id and not server.network:
        return ["127.0.0.1"]
    found = _named(server, server.network) if server.network else _usable(server)
    return [address.ip for address in sorted(found, key=_preference)]


def _named(node: Candidate, network: str) -> list[Address]:
    try:
        subnet = ipaddress.ip_network(network, strict=False)
        found = [address for address in node.addresses if ipaddress.ip_address(address.ip) in subnet]
    except ValueError:
        found = [address for address in node.addresses if address.interface == network]
    if not found:
        there = ", ".join(f"{address.interface} {address.ip}/{address.prefix}" for address in node.addresses)
        raise Refusal(
            f"no interface that is up matches {network} (it has {there})",
            "Correct job_network; a subnet serves where interface names differ.",
            host=node.host,
        )
    return found


def _usable(node: Candidate) -> list[Address]:
    found = [
        address
        for address in node.addresses
        if not ipaddress.ip_address(address.ip).is_loopback
        and (address.ssh or address.default_route or not address.interface.startswith(_LOCAL_BRIDGES))
    ]
    if not found:
        raise Refusal("the node has no network but loopback", "Bring one up, or set job_network.", host=node.host)
    return found


def _preference(address: Address) -> tuple[bool, ...]:
    """One that is known to carry traffic comes before one that merely exists."""
    return not address.ssh, not address.default_route, ":" in address.ip


def _preferred(addresses: Sequence[Address]) -> Address:
    return min(addresses, key=_preference)


def _subnet(address: Address) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    return ipaddress.ip_network(f"{address.ip}/{address.prefix}", strict=False)


def _distinct(nodes: Sequence[Candidate], chosen: Sequence[Address]) -> bool:
    owners: dict[str, str] = {}
    pairs = zip(nodes, chosen)
    return all(owners.setdefault(address.ip, node.network_id) == node.network_id for node, address in pairs)


def _repeated(chosen: Sequence[Address]) -> str:
    ips = [address.ip for address in chosen]
    return max(ips, key=ips.count)
