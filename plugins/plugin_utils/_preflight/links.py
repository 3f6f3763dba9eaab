"""From the calls that failed to the fewest nodes that explain them, and from the others to the clocks. Pure."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ...module_utils._job.model import name_some
from ...module_utils._operations.preflight.inspect_node import Inspection
from ...module_utils._operations.preflight.reach import Miss, Peer, Reached
from .model import Check, Finding, Severity

_REMEDY = "Check its firewall and routes, or choose another job_network."


def blame(peers: Sequence[Peer], reached: Mapping[str, Reached]) -> Iterator[Finding]:
    """The node with the most broken pairs is named first, and its pairs then count against no other."""
    by_host = {peer.host: peer for peer in peers}
    misses = [(caller, miss) for caller, each in reached.items() for miss in each.misses]
    while misses:
        pairs = {(caller, miss.host) for caller, miss in misses}
        called = Counter(callee for _caller, callee in pairs)
        involved = called + Counter(caller for caller, _callee in pairs)
        host = max(by_host, key=lambda each: (involved[each], called[each]))
        incoming = [(caller, miss) for caller, miss in misses if miss.host == host]
        outgoing = [miss for caller, miss in misses if caller == host]
        parts = []
        if incoming:
            callers = _names([caller for caller, _miss in incoming])
            parts.append(f"cannot be reached from {callers} {_how([miss for _caller, miss in incoming], by_host)}")
        if outgoing:
            parts.append(f"cannot connect to {_names([miss.host for miss in outgoing])} {_how(outgoing, by_host)}")
        yield Finding((host,), Check.CONNECTIONS, ", and ".join(parts), _REMEDY)
        misses = [(caller, miss) for caller, miss in misses if host not in (caller, miss.host)]


def taken_ports(nodes: Mapping[str, Inspection], master: str) -> Iterator[Finding]:
    """Only the master needs them. Where two hosts are one machine, the other's echo server may be what holds one."""
    node = nodes.get(master)
    if node and node.echo_server:
        near = [each.echo_server for each in nodes.values() if each.echo_server and each.network_id == node.network_id]
        for port, why in node.echo_server.unavailable.items():
            if not any(int(port) in echo_server.ports for echo_server in near):
                remedy = "End what holds it, or choose another job_port or job_link_port."
                yield Finding((master,), Check.CONNECTIONS, f"port {port} cannot be used: {why.lower()}", remedy)


def skews(reached: Mapping[str, Reached]) -> dict[str, float]:
    """How far each clock is ahead of the median one, less what the delay of the network can explain."""
    echoes = {host: each.clock for host, each in reached.items() if each.clock}
    offsets = [echo.offset for echo in echoes.values()]
    middle = min(statistics.median_low(offsets), statistics.median_high(offsets), key=abs) if offsets else 0
    ahead = {host: middle - echo.offset for host, echo in echoes.items()}
    return {host: skew - max(-echoes[host].doubt, min(skew, echoes[host].doubt)) for host, skew in ahead.items()}


def wrong_clocks(ahead: Mapping[str, float], most: float) -> Iterator[Finding]:
    for host, skew in ahead.items():
        if abs(skew) > most:
            summary = f"its clock is {abs(skew):.3f} s {'ahead of' if skew > 0 else 'behind'} the others"
            yield Finding((host,), Check.CLOCK, summary, "Run chrony or another NTP client.", Severity.WARNING)


def _names(hosts: Sequence[str]) -> str:
    return name_some(list(dict.fromkeys(hosts)), 4)


def _how(misses: Sequence[Miss], peers: Mapping[str, Peer]) -> str:
    ephemeral = [miss for miss in misses if miss.port == peers[miss.host].ports[0]]
    ports = [f"port {port}" for port in sorted({miss.port for miss in misses if miss not in ephemeral})]
    where = " or ".join(filter(None, (name_some(ports, 2), "an ephemeral port" if ephemeral else "")))
    if len(misses) == sum(len(peers[miss.host].ports) for miss in ephemeral):
        where = "any port"
    return f"on {where} ({', '.join(sorted({miss.error for miss in misses}))})"
