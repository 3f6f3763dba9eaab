"""A standby, as a pure state machine: messages and the time go in, and messages and work for its node come out.

One member leads: it calls all others on every beat, and they answer. That is the master, or else the first member that
hears from none before it. Two may lead at once, which costs time but no safety.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Protocol

from ..._job.model import Cause, Launch, Outcome, Peer
from ..._job.settings import Settings
from ..._keeper.protocol import BEAT, SLACK
from . import paxos
from .contacts import Contacts
from .lead import Lead
from .protocol import Call, Go, Local, Message, Offer, Phase, Succession, Vote

CHECK_EVERY = 30.0
_STAGGER = BEAT / 2


class Node(Protocol):
    """None of these waits for what it begins."""

    def look(self, launch: Launch) -> Local: ...

    def started(self, launch: Launch) -> Launch | None:
        """The launch as this node's keeper has it on record."""

    def offer(self, since: float) -> Offer | None:
        """From a check that began at this time or later."""

    def start(self, launch: Launch, hold_until: float) -> None: ...

    def abort(self, launch: Launch, cause: Cause) -> None:
        """End the keeper with this cause. If none has been started, none will be."""

    def stop(self) -> None: ...

    def remember(self, current: Succession, accepted: Succession | None) -> bool:
        """Whether it is on disk, where a controller will look for it."""


class Standby:
    def __init__(self, node: Node, me: Peer, first: Succession, settings: Settings, now: float) -> None:
        self._node, self._me, self._settings = node, me, settings
        self._contacts = Contacts()
        self._was_listed = self._stop = self._is_over = self.has_left = False
        self._last_turn = self._over_since = now
        self._owed: dict[str, Peer] = {}
        self._announce_to: list[Peer] = []
        self.last_words: Outcome | None = None
        """For the alert about the job's end, if this node is to send it."""
        self._begin(first, now)

    def _begin(self, current: Succession, now: float) -> None:
        self.current, launch = current, current.launch
        is_listed = self._me in launch.standbys
        self._was_listed |= is_listed
        self._is_out = self._was_listed and not is_listed
        self._rank = launch.hosts.index(self._me.host) if is_listed and self._me.host in launch.hosts else None
        self._hold_until = now + current.hold
        self._local, self._vote = Local(), Vote()
        self._offer: Offer | None = None
        self._lead: Lead | None = None
        self._abort: Cause | None = None
        self._go: Go | None = None
        self._has_settled = self._has_acted = self._has_aborted = self._is_first = False
        self._asked_at = self._ended_at = math.inf
        self._led_at = self._next_call = now
        self._contacts.begin(launch, self._me)
        if self._is_out or current.outcome:
            self._finish(now)
            self.last_words = current.outcome if current.speaker == self._me.host else None

    def stop(self, now: float) -> None:
        if not self._stop:
            self._stop, self._next_call = True, now
            self._node.stop()
            self._finish(now)

    def refused(self, host: str) -> None:
        """Nothing listens there."""
        self._contacts.refused.add(host)

    def hear(self, message: Message, now: float) -> None:
        if message.news and message.news.number > self.current.number:
            self._adopt(message.news, now)
        if message.stop:
            self.stop(now)
        if not self._contacts.note(message, now):
            return
        if message.wants_reply:
            self._owed[message.sender.host] = message.sender
        if message.number != self.current.number:
            return
        if message.is_over:
            self._finish(now)
        if message.leads:
            self._obey(message, now)

    def _adopt(self, successor: Succession, now: float) -> None:
        self._node.remember(successor, None)
        self._begin(successor, now)

    def _obey(self, message: Message, now: float) -> None:
        hosts = self.current.launch.hosts
        if self._rank is None or message.sender.host in hosts[: self._rank]:
            self._led_at, self._is_first = now, False
        self._go, self._abort = self._go or message.go, self._abort or message.abort
        if message.call and self._asked_at == math.inf:
            self._asked_at, self._offer = now, None
        if message.call:
            self._cast(message.call)

    def _cast(self, call: Call) -> Vote:
        """A member votes only once its own keeper has ended, so its fence is final."""
        if self._rank is not None and self._local.phase is Phase.ENDED:
            vote = paxos.answer(self._vote, call)
            if vote.accepted_in == self._vote.accepted_in or self._node.remember(self.current, vote.value):
                self._vote = vote
        return self._vote

    def _finish(self, now: float) -> None:
        if not self._is_over:
            self._is_over, self._over_since, self._next_call = True, now, now

    def turn(self, now: float) -> list[tuple[Peer, Message]]:
        if now - self._last_turn > SLACK:  # we were frozen, so the silence is our own
            self._contacts.excuse(now)
            self._led_at = now
        self._last_turn = now
        said = self._look(now)
        is_unled = now - self._led_at > SLACK + _STAGGER * (self._rank or 0)
        leads = self._rank is not None and (self._rank == 0 or is_unled)
        self._lead = (
            (self._lead or Lead(self.current, self._settings, self._me.host, self._contacts, now)) if leads else None
        )
        if not self._is_over:
            current = self.current
            if self._lead and not current.is_waiting:
                self._take_the_lead(self._lead, now)
            if self.current is not current:
                return self.turn(now)
            self._do_own_part()
            self._judge_isolation(now, is_unled=is_unled)
        # A standby that was put out may be the only one that knows who follows.
        calls_all = leads or (self._is_over and (is_unled or self._is_out))
        return self._messages(now, leads=leads, calls=calls_all or is_unled, calls_all=calls_all, has_news=said)

    def _look(self, now: float) -> bool:
        """Whether the node's own state has changed."""
        launch, before = self.current.launch, (self._local.phase, self._offer)
        if self.current.is_waiting and (placed := self._node.started(launch)):
            self._adopt(Succession(placed), now)
            launch = placed
        if self._local.phase is not Phase.ENDED:
            self._local = self._node.look(launch)
        self._has_settled |= self._local.settled
        if self._local.phase is Phase.ENDED and self._ended_at == math.inf:
            self._ended_at = self._asked_at = now
            self._is_first = True
        if self._local.is_final and self._rank is not None:
            self._finish(now)
        is_idle = self._local.phase is Phase.ENDED or (self._rank is None and self._local.phase is Phase.NONE)
        if is_idle and self._is_over:
            self._offer = None
        elif is_idle and self._asked_at < math.inf:
            self._offer = self._node.offer(self._asked_at)
        elif is_idle:
            self._offer = self._node.offer(now - CHECK_EVERY) or self._offer
        return before != (self._local.phase, self._offer)

    def _do_own_part(self) -> None:
        launch = self.current.launch
        if self._rank is None:
            return
        if self._abort and not self._has_aborted:
            self._has_aborted = self._has_acted = True
            self._node.abort(launch, self._abort)
        elif self.current.is_ours and not self._has_acted and (self._rank == 0 or self._go):
            self._has_acted = True
            self._node.start(replace(launch, **vars(self._go)) if self._go else launch, self._hold_until)

    def _take_the_lead(self, lead: Lead, now: float) -> None:
        launch, call = self.current.launch, lead.call
        heard = {self._me.host: self._state(now), **self._contacts.current(self.current.number, now)}
        if self.current.is_ours and not self._has_settled:
            self._abort = self._abort or lead.trouble(heard, now)
            if self._rank == 0 and self._go is None and (started := self._node.started(launch)):
                self._go, self._next_call = Go(started.first_attempt, started.public_key), now
        if self._local.phase is not Phase.ENDED:
            may_grow = self._rank == 0 and self._local.settled and not self._has_aborted
            if may_grow and (growth := lead.growth(heard, now)):
                self._has_aborted = True
                self._node.abort(launch, growth)
        elif chosen := lead.propose(heard, self._cast, now):
            self._announce_to = list(self._contacts.peers.values())
            self._adopt(chosen, now)
        elif outcome := lead.defeat(heard, self._ended_at, now):
            self._node.remember(replace(self.current, outcome=outcome), self._vote.value)
            self.last_words, self.has_left = outcome if self._is_first or self._rank == 0 else None, True
        elif lead.call is not call:
            self._next_call = now

    def _judge_isolation(self, now: float, *, is_unled: bool) -> None:
        """A standby without a vote ends when no member is left to tell it that the job has."""
        patience = self._settings.lease + self._settings.start_timeout
        if self.current.is_waiting and now - self._ended_at > patience:
            self.has_left = True
        elif self._rank is None and is_unled:
            others = [host for host in self.current.launch.hosts if host != self._me.host]
            self.has_left = now - self._led_at > patience or all(host in self._contacts.refused for host in others)

    def _state(self, now: float) -> Message:
        local = self._local
        if local.phase is Phase.ENDED:
            local = replace(local, fence=local.fence.shifted(-now))
        return Message(
            self._me,
            self.current.number,
            is_new=not self._was_listed,
            stop=self._stop,
            is_over=self._is_over and not self._is_out,
            local=local,
            hold=max(self._hold_until - now, 0),
            offer=self._offer,
            was_asked=self._asked_at < math.inf,
            vote=None if self._rank is None else self._vote,
        )

    def _messages(
        self, now: float, *, leads: bool, calls: bool, calls_all: bool, has_news: bool
    ) -> list[tuple[Peer, Message]]:
        contacts, launch = self._contacts, self.current.launch
        called = [host for host in contacts.peers if calls_all or host in launch.hosts] if calls else []
        if now < self._next_call and not (leads and has_news):
            called = []
        elif called:
            self._next_call = now + BEAT
        if has_news and contacts.leader in contacts.peers:
            self._owed[contacts.leader] = contacts.peers[contacts.leader]
        answered, self._owed = [peer for host, peer in self._owed.items() if host not in called], {}
        if self._is_over:
            self.has_left |= self._all_know(now, calls_all=calls_all)
        told, self._announce_to = self._announce_to, []
        if not (called or answered or told):
            return []
        state = self._state(now)
        calling = replace(state, wants_reply=True)
        if self._lead:
            calling = replace(calling, leads=True, call=self._lead.call, abort=self._abort, go=self._go)
        outgoing = [(contacts.peers[host], calling) for host in called] + [(peer, state) for peer in answered]
        news = [(peer, replace(state, news=self.current)) for peer in told]
        return news + [(peer, self._for(peer.host, message)) for peer, message in outgoing]

    def _for(self, host: str, message: Message) -> Message:
        """A launch names every member, so it is sent only to those that need it.

        A standby that `heal` has added knows the launch, but not the rest of the decision, so it tells nobody.
        """
        needs_news = self._was_listed and self._contacts.is_behind(host, self.current.number)
        return replace(message, news=self.current) if needs_news else message

    def _all_know(self, now: float, *, calls_all: bool) -> bool:
        """Whether this standby may leave."""
        contacts, number = self._contacts, self.current.number
        if now - self._over_since > (SLACK if calls_all and self._rank == 0 else 2 * SLACK):
            return True
        hosts = contacts.peers if calls_all else [contacts.leader]
        return all(contacts.knows(host, number, is_over=not self._is_out, stop=self._stop) for host in hosts)
