"""What a standby does while it leads: it watches a launch start, finds its successor, and lets the job grow. Pure."""

from __future__ import annotations

import math
from typing import Callable, Mapping

from ..._job.model import Cause, Kind, Outcome, name_some
from ..._job.reasons import GROWTH
from ..._job.self_healing import is_quorum, size_for
from ..._job.settings import Settings
from ..._keeper.protocol import BEAT, SLACK
from . import paxos
from .contacts import Contacts
from .protocol import Call, Message, Phase, Succession, Vote
from .successor import Survey, given_up, is_fit, went_down

GROW_AFTER = 4.0
"""So that the nodes of one `heal` cost one stop."""

Heard = Mapping[str, Message]
"""The last message of each host that answers, and the leader's own state."""


class Lead:
    def __init__(self, current: Succession, settings: Settings, host: str, contacts: Contacts, now: float) -> None:
        self._current, self._launch, self._settings = current, current.launch, settings
        self._host, self._rank, self._contacts = host, current.launch.hosts.index(host), contacts
        self._proposer: paxos.Proposer | None = None
        self._began = self._next_ballot = now
        self._quorate_at, self._can_grow_since = -math.inf, math.inf
        contacts.expect(now)

    @property
    def call(self) -> Call | None:
        return self._proposer.call if self._proposer else None

    def trouble(self, heard: Heard, now: float) -> Cause | None:
        """Why the launch will never have all its members. Keepers notice only the loss of one that they have met."""
        for host in self._launch.hosts:
            local = heard[host].local if host in heard else None
            if local and local.phase is Phase.ENDED and local.outcome and local.outcome.cause:
                return local.outcome.cause
            has_ended = local is not None and local.phase is Phase.ENDED and not local.outcome
            is_forgotten = local is not None and local.phase is Phase.NONE and heard[host].is_new
            if has_ended or is_forgotten or self._contacts.is_gone(host, now, self._settings.lease + SLACK):
                return went_down(host)
        return None

    def growth(self, heard: Heard, now: float) -> Cause | None:
        """Why the attempt should be stopped for a larger one."""
        launch = self._launch
        free = [host for host, each in heard.items() if host not in launch.hosts and is_fit(each)]
        more = size_for(len(launch.members) + len(free), launch, self._settings) - len(launch.members)
        can_grow = more > 0 and launch.self_heals < self._settings.value("job_max_heals")
        self._can_grow_since = min(self._can_grow_since, now) if can_grow else math.inf
        if now - self._can_grow_since <= GROW_AFTER:
            return None
        summary = f"the attempt was stopped so that {name_some(free[:more])} can join"
        return Cause(Kind.UNFINISHED, summary, reason=GROWTH)

    def propose(self, heard: Heard, cast: Callable[[Call], Vote], now: float) -> Succession | None:
        """Returns the successor once it is chosen. `cast` gives the leader's own vote."""
        votes = _votes(heard)
        if self._proposer and self._proposer.is_outbid(votes):
            self._proposer, self._next_ballot = None, now + 2 * BEAT * (1 + self._rank)
        if self._proposer is None:
            if now < self._next_ballot:
                return None
            highest = max(vote.promised for vote in votes.values())
            self._proposer = paxos.Proposer(self._rank, highest, lambda hosts: is_quorum(self._launch, hosts))
        for _phase in ("prepare", "accept"):  # both at once, where the leader's own vote is enough
            votes[self._host] = cast(self._proposer.call)
            if chosen := self._proposer.advance(votes, lambda: self._successor(heard, now)):
                return chosen
        return None

    def _successor(self, heard: Heard, now: float) -> Succession | None:
        """None until every host has either made its offer or fallen silent."""
        contacts = self._contacts
        ready = {host: contacts.aged(each, now) for host, each in heard.items() if each.offer and each.was_asked}
        if all(host in ready or contacts.is_gone(host, now, SLACK) for host in (self._host, *contacts.peers)):
            return Survey(self._current, self._settings, ready).successor(self._host)
        return None

    def defeat(self, heard: Heard, ended_at: float, now: float) -> Outcome | None:
        """How the job ends, once it is time to give up."""
        launch, settings, votes = self._launch, self._settings, _votes(heard)
        possible = [host for host in launch.hosts if host not in self._contacts.refused]
        patience = settings.lease + 2 * SLACK if is_quorum(launch, possible) else 0
        longest = patience + 2 * settings.start_timeout + settings.stop_grace + settings.teardown_seconds
        has_quorum = is_quorum(launch, votes)
        self._quorate_at = now if has_quorum else max(self._quorate_at, ended_at)
        if now - self._began <= SLACK + BEAT or (now - self._quorate_at <= patience and now - ended_at <= longest):
            return None
        no_quorum = (
            f"of its {len(launch.members)} members only {name_some(list(votes))} could be reached, which is no "
            "majority. If the others reach each other, they go on. See the job's status, and run heal if it is lost."
        )
        why = "its members came to no decision. Check their disks." if has_quorum else no_quorum
        return given_up(Survey(self._current, settings, heard).outcome(), why)


def _votes(heard: Heard) -> dict[str, Vote]:
    return {host: each.vote for host, each in heard.items() if each.vote}
