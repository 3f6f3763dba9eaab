"""The roster says who is in an attempt: hosts, ranks, addresses and the rendezvous port. Pure."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional, Sequence, Tuple

from . import addressing
from .model import Login, Member


@dataclass(frozen=True)
class Hello:
    """What a node says about itself before an attempt."""

    node: addressing.Candidate
    procs: int = 1
    port: int = 0
    """Free on this node, for the rendezvous if it is the master."""
    login: Login = field(default_factory=Login)
    follows: str = ""
    """The launch that the node has on record."""
    gpus: Optional[Tuple[str, ...]] = None


@dataclass(frozen=True)
class Roster:
    members: Tuple[Member, ...]
    port: int


def make(hellos: Sequence[Hello]) -> Roster:
    """Every node takes part, and the first is the master. Raises Refusal if the nodes have no usable network."""
    addresses = addressing.choose([hello.node for hello in hellos])
    return Roster(tuple(map(_member, hellos, addresses)), hellos[0].port)


def _member(hello: Hello, address: addressing.Address) -> Member:
    first = addressing.first_on_interface(hello.node, address)
    other = "" if first == address else first.ip
    host, ip, interface = hello.node.host, address.ip, address.interface
    has_alias = len({each.interface for each in addressing.on_interface(hello.node, address) if ":" not in each.ip}) > 1
    return Member(host, ip, interface, hello.procs, hello.follows, hello.login, other, hello.gpus, has_alias)
