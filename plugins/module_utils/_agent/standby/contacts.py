"""What one standby has heard from the others. Pure."""

from __future__ import annotations

from dataclasses import replace

from ..._job.model import Launch, Peer
from ..._keeper.protocol import SLACK
from .protocol import Message


class Contacts:
    def __init__(self) -> None:
        self.peers: dict[str, Peer] = {}
        """The others that belong to the job: those that the launch lists, and those that `heal` has added since."""
        self.refused: set[str] = set()
        self.leader = ""
        self._last: dict[str, Message] = {}
        self._heard_at: dict[str, float] = {}

    def begin(self, launch: Launch, me: Peer) -> None:
        self._me = me
        self.peers = {peer.host: peer for peer in launch.standbys if peer.host != me.host}
        self._last = {host: each for host, each in self._last.items() if self.peers.get(host) == each.sender}
        self.leader = ""

    def note(self, message: Message, now: float) -> bool:
        """False for the late message of a standby that another on its host has followed."""
        sender, known = message.sender, self.peers.get(message.sender.host)
        if sender.host == self._me.host or (known and known.token > sender.token):
            return False
        if message.is_new:
            self.peers[sender.host] = sender
        self._last[sender.host], self._heard_at[sender.host] = message, now
        self.refused.discard(sender.host)
        if message.leads:
            self.leader = sender.host
        return True

    def expect(self, now: float) -> None:
        """On taking the lead. Only the last leader's silence counts, since nobody else had a reason to speak."""
        self._heard_at.update({host: now for host in self.peers if host != self.leader or host not in self._heard_at})

    def excuse(self, now: float) -> None:
        self._heard_at = dict.fromkeys(self._heard_at, now)
        self._last = {}

    def is_gone(self, host: str, now: float, silence: float) -> bool:
        return host in self.refused or now - self._heard_at.get(host, now) > silence

    def current(self, number: int, now: float) -> dict[str, Message]:
        """In the order of the launch's standbys, which is the order in which spares are taken."""
        return {
            host: message
            for host, peer in self.peers.items()
            if (message := self._last.get(host)) and (message.sender, message.number) == (peer, number)
            if not self.is_gone(host, now, SLACK)
        }

    def aged(self, message: Message, now: float) -> Message:
        """With its times counted from now. A message that was slow on its way only makes them later."""
        age = now - self._heard_at.get(message.sender.host, now)
        local = message.local and replace(message.local, fence=message.local.fence.shifted(-age))
        return replace(message, local=local, hold=message.hold - age)

    def is_behind(self, host: str, number: int) -> bool:
        return host in self._last and self._last[host].number < number

    def knows(self, host: str, number: int, *, is_over: bool, stop: bool) -> bool:
        last = self._last.get(host)
        if host in self.refused or last is None:
            return host in self.refused
        return last.stop or (not stop and last.number >= number and (last.is_over or not is_over))
