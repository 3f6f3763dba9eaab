"""What one agent has heard from the others. Pure."""

from __future__ import annotations

from typing import Sequence

from ..._job.model import Peer
from .protocol import Bulletin


class Contacts:
    def __init__(self, me: Peer) -> None:
        self.me, self.leader = me, ""
        self.peers: dict[str, Peer] = {}
        """The others that belong to the job: those that the launch lists, and those that `heal` has added since."""
        self.refused: set[str] = set()
        """Nothing listens there."""
        self.last: dict[str, Bulletin] = {}
        self._heard_at: dict[str, float] = {}

    def begin(self, peers: Sequence[Peer]) -> None:
        self.peers, self.leader = {peer.host: peer for peer in peers if peer.host != self.me.host}, ""
        self.last = {host: each for host, each in self.last.items() if self.peers.get(host) == each.sender}

    def note(self, bulletin: Bulletin, now: float, *, leads: bool) -> bool:
        """False for the late message of an agent that another on its host has followed."""
        sender, known = bulletin.sender, self.peers.get(bulletin.sender.host)
        if sender.host == self.me.host or (known and known.token > sender.token):
            return False
        if bulletin.is_new:
            self.peers[sender.host] = sender
        self.last[sender.host] = bulletin
        # To a leader only answers count, since an agent that cannot hear it is of no use.
        if not (leads and bulletin.wants_reply and known == sender):
            self._heard_at[sender.host] = now
        self.refused.discard(sender.host)
        return True

    def expect(self, now: float) -> None:
        """On taking the lead. Only the last leader's silence counts, since nobody else had a reason to speak."""
        self._heard_at.update({host: now for host in self.peers if host != self.leader or host not in self._heard_at})

    def excuse(self, now: float) -> None:
        """After this agent was frozen, the silence is its own."""
        self._heard_at, self.last = dict.fromkeys(self._heard_at, now), {}

    def is_gone(self, host: str, now: float, silence: float) -> bool:
        return host in self.refused or now - self._heard_at.get(host, now) > silence

    def heard(self, now: float, silence: float, number: int | None = None) -> dict[str, Bulletin]:
        """In the order of the launch's hosts, which is the order in which spares are taken."""
        return {
            host: last
            for host, peer in self.peers.items()
            if (last := self.last.get(host)) and number in (None, last.number) and last.sender.token == peer.token
            if not self.is_gone(host, now, silence)
        }

    def knows(self, host: str, own: Bulletin) -> bool:
        """Whether that host needs to hear no more from an agent that is about to leave."""
        last = self.last.get(host)
        if host in self.refused or last is None:
            return host in self.refused
        return last.stop or (not own.stop and last.number >= own.number and (last.is_over or not own.is_over))
