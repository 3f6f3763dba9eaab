"""Single-decree Paxos, by which the agents choose each decree. Pure.

An agent that has ended never returns, so an acceptor needs no memory beyond its process.
"""

from __future__ import annotations

from typing import Callable, Collection, Mapping

from .protocol import Call, Decree, Vote

_PROPOSERS = 1024
"""More than a job has members. The remainder of a ballot by this is its proposer's rank."""


def answer(vote: Vote, call: Call) -> Vote:
    """An acceptor's vote after it has heard a call."""
    if call.ballot < vote.promised:
        return vote
    return Vote(call.ballot, call.ballot, call.value) if call.value else Vote(call.ballot, vote.accepted_in, vote.value)


class Proposer:
    """One ballot."""

    def __init__(self, rank: int, above: int, is_quorum: Callable[[Collection[str]], bool]) -> None:
        self.call = Call((above // _PROPOSERS + 1) * _PROPOSERS + rank)
        self._is_quorum = is_quorum

    def is_outbid(self, votes: Mapping[str, Vote]) -> bool:
        return any(vote.promised > self.call.ballot for vote in votes.values())

    def advance(self, votes: Mapping[str, Vote], own: Decree | None) -> Decree | None:
        """Returns the value once it is chosen. `own` is the value to propose, or None while there is none yet."""
        ballot = self.call.ballot
        if self.call.value:
            is_chosen = self._is_quorum([host for host, vote in votes.items() if vote.accepted_in == ballot])
            return self.call.value if is_chosen else None
        promises = {host: vote for host, vote in votes.items() if vote.promised == ballot}
        if self._is_quorum(promises):
            self.call = Call(ballot, max(promises.values(), key=lambda vote: vote.accepted_in).value or own)
        return None
