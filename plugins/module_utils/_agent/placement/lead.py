"""What an agent does while it leads: it watches a start, plans the next decree, and has it chosen. Pure."""

from __future__ import annotations

import math
from dataclasses import replace

from ..._job import waiting
from ..._job.model import Cause, Kind, Outcome, State, name_some
from ..._job.reasons import GROWTH
from ..._job.self_healing import is_quorum, size_for
from ..._job.settings import Settings
from ..._keeper.protocol import BEAT, SLACK
from . import paxos
from .contacts import Contacts
from .healing import Aftermath, given_up, went_down
from .ledger import Ledger
from .line import Line
from .picking import Heard
from .protocol import Act, Ask, Cue, Decree, Direction, Stage

GROW_AFTER = 4.0
"""So that the nodes of one `heal` cost one stop."""


class Lead:
    """It lasts as long as the same members vote."""

    def __init__(self, ledger: Ledger, settings: Settings, contacts: Contacts, ask: Ask | None, now: float) -> None:
        self._ledger, self._gang, self._settings, self._contacts = ledger, ledger.gang, settings, contacts
        self._host, self._rank = contacts.me.host, ledger.gang.hosts.index(contacts.me.host)
        self._line = Line(ledger, settings, contacts) if ledger.terms else None
        self._began, self._can_grow_since, self._ask = now, math.inf, ask
        self._quorate_at = now
        contacts.expect(now)
        self.next_decree(now)

    def next_decree(self, now: float) -> None:
        self._proposer: paxos.Proposer | None = None
        self._abort: Cause | None = None
        self._ask = self._ask and replace(self._ask, picks={})
        self._decreed_at = self._next_ballot = now
        self._due_since = math.inf
        self.direction = Direction(self._ask)

    def turn(self, heard: Heard, now: float) -> Decree | None:
        """Brings `direction` up to date. Returns the next decree once it is chosen."""
        own, chosen = heard[self._host].keepers.get(""), None
        cue = self._watch_start(heard, now)
        if self._line or (own and own.stage is Stage.ENDED):
            chosen = self._propose(heard, now)
        else:
            self._quorate_at = now
            if self._rank == 0 and own and own.settled:
                self._abort = self._abort or self._growth(heard, now)
        direction = Direction(self._ask, self._proposer.call if self._proposer else None, cue, self._abort)
        self.direction = self.direction if direction == self.direction else direction
        return chosen

    def _watch_start(self, heard: Heard, now: float) -> Cue | None:
        """Keepers notice only the loss of one that they have met, so until then the leader looks out for them."""
        decree = self._ledger.log[-1]
        own = heard[self._host].keepers.get("")
        if decree.act is not Act.START if self._line else decree.number == 0 or (own and own.settled):
            return None
        for host in decree.launch.hosts:
            state = heard[host].keepers.get(decree.run) if host in heard else None
            if state and state.stage is Stage.ENDED:
                self._abort = self._abort or (state.outcome.cause if state.outcome else went_down(host))
            elif (host in heard and heard[host].is_new) or self._contacts.is_gone(host, now, self._start_patience):
                self._abort = self._abort or went_down(host)
        master = heard.get(decree.launch.master.host)
        return state.cue if master and (state := master.keepers.get(decree.run)) else None

    @property
    def _start_patience(self) -> float:
        return self._settings.lease + self._ledger.silence

    def _growth(self, heard: Heard, now: float) -> Cause | None:
        """Why the attempt should be stopped for a larger one. All members must be fit, or the stop would cost one."""
        launch, offers = self._gang, {host: each.offer for host, each in heard.items() if each.offer}
        free = [host for host, offer in offers.items() if host not in launch.hosts and not offer.unfit]
        more = size_for(len(launch.members) + len(free), launch, self._settings) - len(launch.members) if free else 0
        can_grow = more > 0 and launch.self_heals < self._settings.value("job_max_heals")
        self._can_grow_since, self._ask = (min(self._can_grow_since, now), Ask()) if can_grow else (math.inf, None)
        fit = {host for host, offer in offers.items() if offer.run is not None and not offer.unfit}
        if now - self._can_grow_since <= GROW_AFTER or not fit.issuperset(launch.hosts):
            return None
        summary = f"the attempt was stopped so that {name_some(free[:more])} can join"
        return Cause(Kind.UNFINISHED, summary, reason=GROWTH)

    def _propose(self, heard: Heard, now: float) -> Decree | None:
        votes = {host: each.vote for host, each in heard.items() if each.vote}
        if self._proposer and self._proposer.is_outbid(votes):
            self._proposer, self._next_ballot = None, now + 2 * BEAT * (1 + self._rank)
        if self._proposer is None and now >= self._next_ballot:
            highest = max(vote.promised for vote in votes.values())
            self._proposer = paxos.Proposer(self._rank, highest, lambda hosts: is_quorum(self._gang, hosts))
        has_quorum, value = is_quorum(self._gang, votes), None
        self._quorate_at = now if has_quorum else self._quorate_at
        if not (self._proposer and self._proposer.call.value):
            self._ask, value = self._plan(heard, now, has_quorum=has_quorum)
        if value or not self._line:
            self._due_since = min(self._due_since, now)
        value = value and replace(value, number=len(self._ledger.log))
        return self._proposer.advance(votes, value) if self._proposer else None

    def _plan(self, heard: Heard, now: float, *, has_quorum: bool) -> tuple[Ask, Decree | None]:
        """There is no value until every host has either answered or fallen silent."""
        ledger, ask = self._ledger, self._ask or Ask()
        ready = heard if self._line else {host: each for host, each in heard.items() if _has_offered(host, heard)}
        missing = [host for host in (self._host, *self._contacts.peers) if host not in ready]
        if not all(self._contacts.is_gone(host, now, ledger.silence) for host in missing):
            return ask, None
        if not has_quorum:
            return Ask(ask.run, why=f"{name_some(missing)} to answer", is_aside=True), None
        if self._line:
            return self._line.plan(ask, heard, self._decreed_at, now)
        return Aftermath(ledger.log[-1], self._settings, ready, now).heal(self._host)

    def defeat(self, heard: Heard, now: float) -> Outcome | None:
        """How the job ends here, once it is time to give up on a decision."""
        launch, settings = self._gang, self._settings
        patience = self._line.patience if self._line else settings.lease + 2 * SLACK
        longest = patience + 2 * settings.start_timeout + settings.stop_grace + settings.teardown_seconds
        if self._contacts.refused and not is_quorum(launch, {*launch.hosts} - self._contacts.refused):
            patience = 0
        is_in_time = now - self._quorate_at <= patience and now - self._due_since <= longest
        if is_in_time or now - self._began <= SLACK + BEAT:
            return None
        reached = [host for host, each in heard.items() if each.vote]
        why = "its members came to no decision. Check their disks."
        if not is_quorum(launch, reached):
            why = (
                f"of its {len(launch.members)} members only {name_some(reached)} could be reached, which is no "
                "majority. If the others reach each other, they go on. See the job's status"
            )
            why += ", and launch it again if it is lost." if self._line else ", and run heal if it is lost."
        if not self._line:
            return given_up(Aftermath(self._ledger.log[-1], settings, heard, now).outcome(), why)
        host = next((host for host in launch.hosts if host not in reached), None)
        cause = Cause(Kind.LOST, waiting.WENT_DOWN, host, remedy=f"The job could not go on: {why}")
        return Outcome(State.LOST, cause, by_master=False)


def _has_offered(host: str, heard: Heard) -> bool:
    """A member's offer counts once its keeper has ended."""
    offer, own = heard[host].offer, heard[host].keepers.get("")
    return offer is not None and offer.run is not None and (own is None or own.stage is Stage.ENDED)
