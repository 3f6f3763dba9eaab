"""Which address and interface each node uses for the job."""

from __future__ import annotations

import ipaddress
from collections.abc import Sequence

from ..module_utils._job.model import Refusal
from ..module_utils._node.network import Address
from ..module_utils._operations.check import Probe

# Bridges inside a node have the same subnet on all nodes, and lead to none of the others.
_LOCAL_BRIDGES = ("docker", "br-", "virbr", "veth", "cni", "flannel", "cali", "podman", "lxc", "lxd", "kube")


def choose(probes: Sequence[Probe]) -> list[Address]:
    one_machine = len({probe.network_id for probe in probes}) == 1
    if one_machine and not any(probe.settings.network for probe in probes):
        return [_preferred(_named(probe, "127.0.0.0/8")) for probe in probes]
    options = [_named(probe, probe.settings.network) if probe.settings.network else _usable(probe) for probe in probes]
    for first in sorted(options[0], key=_preference):
        peers = [[address for address in each if _subnet(address) == _subnet(first)] for each in options]
        if all(peers) and _distinct(probes, chosen := [first, *map(_preferred, peers[1:])]):
            return chosen
    # No subnet in common: a routed network.
    chosen = list(map(_preferred, options))
    if not _distinct(probes, chosen):
        raise Refusal(
            f"two nodes would both use the address {_repeated(chosen)}",
            "Set job_network to a subnet or interface that joins the nodes.",
            host=probes[0].view.host,
        )
    return chosen


def _named(probe: Probe, network: str) -> list[Address]:
    try:
        subnet = ipaddress.ip_network(network, strict=False)
        found = [address for address in probe.addresses if ipaddress.ip_address(address.ip) in subnet]
    except ValueError:
        found = [address for address in probe.addresses if address.interface == network]
    if not found:
        there = ", ".join(f"{address.interface} {address.ip}/{address.prefix}" for address in probe.addresses)
        raise Refusal(
            f"no interface that is up matches {network} (it has {there})",
            "Correct job_network; a subnet serves where interface names differ.",
            host=probe.view.host,
        )
    return found


def _usable(probe: Probe) -> list[Address]:
    found = [
        address
        for address in probe.addresses
        if not ipaddress.ip_address(address.ip).is_loopback
        and (address.ssh or address.default_route or not address.interface.startswith(_LOCAL_BRIDGES))
    ]
    if not found:
        raise Refusal("the node has no network but loopback", "Bring one up, or set job_network.", host=probe.view.host)
    return found


def _preference(address: Address) -> tuple[bool, ...]:
    """One that is known to carry traffic comes before one that merely exists."""
    return not address.ssh, not address.default_route, ":" in address.ip


def _preferred(addresses: Sequence[Address]) -> Address:
    return min(addresses, key=_preference)


def _subnet(address: Address) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    return ipaddress.ip_network(f"{address.ip}/{address.prefix}", strict=False)


def _distinct(probes: Sequence[Probe], chosen: Sequence[Address]) -> bool:
    owners: dict[str, str] = {}
    pairs = zip(probes, chosen, strict=True)
    return all(owners.setdefault(address.ip, probe.network_id) == probe.network_id for probe, address in pairs)


def _repeated(chosen: Sequence[Address]) -> str:
    ips = [address.ip for address in chosen]
    return max(ips, key=ips.count)
