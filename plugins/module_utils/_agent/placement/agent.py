"""The agent, as a pure state machine: bulletins and the time go in, and bulletins and work for its node come out.

One member leads: it calls all others on every beat, and they answer. That is the first member, or else the first that
hears from none before it. Two may lead at once, which costs time but no safety.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Collection, Protocol

from ..._job import notices, waiting
from ..._job.model import Cause, Kind, Launch, Outcome, Peer, State
from ..._job.notices import Notice
from ..._job.reasons import GROWTH
from ..._job.record import NodeView, Placement
from ..._job.settings import Settings
from ..._keeper.protocol import BEAT, SLACK, patience
from ..model import Plan
from . import paxos
from .contacts import Contacts
from .lead import Lead
from .ledger import Ledger, journal_line
from .offering import Gpus, Offering
from .protocol import Act, Ask, Bulletin, Decree, Direction, Stage, Vote
from .share import KeeperHandle, Share

_STAGGER = BEAT / 2


class Node(Gpus, Protocol):
    def keeper(self, run: str, launch: Launch) -> KeeperHandle:
        """It takes over the GPUs that are locked for this launch."""

    def active_runs(self) -> tuple[str, ...]: ...

    def followed_jobs(self) -> dict[str, NodeView]: ...


class Books(Protocol):
    """The job's files on the node, where a controller will look. Each write returns whether it is on disk."""

    stopped_runs: set[str]

    def journal(self, line: Placement) -> bool: ...

    def note_vote(self, gang: Launch, accepted: Launch | None, outcome: Outcome | None) -> bool: ...

    def note_stop(self) -> None: ...

    def show(self, why: str, obstacles: tuple[str, ...]) -> None: ...

    def leave_line(self, outcome: Outcome) -> None: ...

    def alert(self, decree: Decree) -> None: ...


class Agent:
    def __init__(self, node: Node, books: Books, me: Peer, plan: Plan, settings: Settings, now: float) -> None:
        """`plan.hold` is how long from now the first ranks are held back."""
        self._node, self._books, self._me, self._settings = node, books, me, settings
        launch, terms = plan.launch, plan.waiting
        self.ledger, self._contacts = Ledger(launch, terms, plan.peers, settings.lease), Contacts(me)
        self._shares: dict[str, Share] = {}
        self._was_listed = self._stop = self._gave_up = self._alerted_elsewhere = self._has_left = False
        self._last_turn, self._over_since, self.due = now, math.inf, now
        self._owed: dict[str, Peer] = {}
        self._said: tuple[object, ...] = ()
        self._vote, self._direction = Vote(), Direction()
        own = Notice(notices.tag_of(launch.origin))
        self._offering = self._healing_offer = Offering(node, me.host, settings, own)
        self._only_watches = me.host in launch.hosts and me.host not in waiting.candidates(launch)
        if terms and me.host in launch.hosts:
            takes_any = plan.force and not terms.is_patient
            self._offering = Offering(node, me.host, settings, replace(own, ticket=terms.ticket), takes_any=takes_any)
            self._direction = Direction(Ask(next(iter(terms.attempts), ""), is_aside=bool(launch.after)))
        self._join_gang(now)
        if not me.token:  # one that `heal` has added gets even the first decree from the others
            self._adopt(Decree(Act.WAIT if terms else Act.STARTED, launch, hold=plan.hold), now)
        self._make_offer(now)

    @property
    def is_done(self) -> bool:
        """It has left the others, and the keepers that it has told to end are gone."""
        return self._has_left and not any(it.is_ending and it.state.stage < Stage.ENDED for it in self._shares.values())

    def stop(self, now: float) -> None:
        """Of the whole job. The runs that a sweep has started are stopped each by itself."""
        if not self._stop:
            self._stop = True
            self._books.note_stop()
            self._undo(None)
            self._end(Outcome(State.STOPPED), now, speaks=bool(self.ledger.unplaced) and self._rank == 0)

    def leave(self, outcome: Outcome, now: float, *, speaks: bool = False) -> None:
        """At once, and without a decision of the others."""
        self._undo(outcome.cause or Cause(Kind.LOST, waiting.WENT_DOWN, self._me.host))
        self._end(outcome, now, speaks=speaks)
        self._has_left = True

    def refused(self, host: str) -> None:
        self._contacts.refused.add(host)

    def hear(self, bulletin: Bulletin, now: float) -> None:
        ledger, sender = self.ledger, bulletin.sender
        self._stop_runs(bulletin.stopped_runs)
        for decree in bulletin.news:
            if decree.number == len(ledger.log):
                self._adopt(decree, now)
        if bulletin.stop:
            self.stop(now)
        if not self._contacts.note(_with_fences_shifted(bulletin, now), now, leads=self._lead is not None):
            return
        if bulletin.wants_reply:
            self._owed[sender.host] = sender
        if bulletin.number != len(ledger.log):
            return
        self._alerted_elsewhere |= bulletin.gave_up
        if bulletin.is_over:
            self._over_since = min(self._over_since, now)
        if bulletin.direction and self._follows(sender.host, now):
            self._contacts.leader, self._led_at, self._direction = sender.host, now, bulletin.direction

    def _follows(self, host: str, now: float) -> bool:
        """Of two leaders, the earlier member is followed."""
        hosts, leader = self._gang.hosts, self._contacts.leader
        if leader and now - self._led_at <= self.ledger.silence:
            return host == leader or host in hosts[: hosts.index(leader)]
        return host in hosts[: self._rank]

    def _adopt(self, decree: Decree, now: float) -> None:
        ledger, run, waited = self.ledger, decree.run, self.ledger.terms is not None
        ledger.add(decree, now)
        ask = self._direction.ask if ledger.terms else None
        self._vote, self._direction = Vote(), Direction(ask and replace(ask, picks={}))
        self._alerted_elsewhere = False
        if waited and Act.WAIT < decree.act < Act.END:
            self._books.journal(journal_line(decree))
        if not ledger.terms:
            self._books.note_vote(ledger.gang, None, decree.outcome)
        self._take_share(decree)
        self._offering.release(now)
        if waited and not ledger.terms:
            self._books.leave_line(waiting.HANDED_OVER)
        if ledger.gang is not self._gang:
            self._join_gang(now)
        if self._lead:
            self._lead.next_decree(now)
        if decree.speaker == self._me.host and decree.outcome:
            self._books.alert(decree)
        if decree.act is Act.END and decree.outcome:
            self._end(decree.outcome, now, speaks=False)
        self._stop_runs([run] if run in ledger.stopped_runs else ())

    def _take_share(self, decree: Decree) -> None:
        launch, run, share = decree.launch, decree.run, self._shares.get(decree.run)
        if decree.act in (Act.WAIT, Act.END):
            return
        if share and (decree.act is not Act.STARTED or share.state.stage is Stage.NONE):
            share.end(Cause(Kind.LOST, "the node answered too late for its start", self._me.host, remedy=waiting.AGAIN))
        if decree.act is not Act.STARTED:
            self._shares.pop(run, None)
        is_first = decree.number == 0
        if (decree.act is Act.START or is_first) and self._me.host in launch.hosts and self._me in self.ledger.peers:
            stage = Stage.STARTING if is_first else Stage.NONE
            self._shares[run] = Share(self._node.keeper(run, launch), launch, stage)
            if self._over_since < math.inf:
                self._shares[run].end(None)

    def _join_gang(self, now: float) -> None:
        """Other members vote from now on."""
        ledger, host = self.ledger, self._me.host
        self._gang, is_listed = ledger.gang, self._me in ledger.peers
        self._was_listed |= is_listed
        self._is_out = self._was_listed and not is_listed
        self._rank = self._gang.hosts.index(host) if is_listed and host in self._gang.hosts else None
        self._lead: Lead | None = None
        self._led_at = self._next_call = now
        # Those that the new launch leaves out must hear of it too.
        self._owed.update(self._contacts.peers if self._contacts.leader in ("", host) else {})
        self._contacts.begin(ledger.peers)
        if not ledger.terms and (self._rank is None or self._offering is not self._healing_offer):
            self._offering = self._healing_offer
            self._offering.keep(None if self._rank is None else self._gang)
        if self._is_out:
            self._over_since = min(self._over_since, now)

    def _stop_runs(self, runs: Collection[str]) -> None:
        ledger = self.ledger
        for run in runs:
            ledger.stopped_runs += () if run in ledger.stopped_runs else (run,)
            if run in ledger.unplaced:
                self._books.journal(
                    Placement(run, ledger.unplaced.pop(run), is_over=True, outcome=Outcome(State.STOPPED))
                )
            if run in self._shares:
                self._shares[run].end(None)

    def _undo(self, cause: Cause | None) -> None:
        """End the start that is under way. A stop also ends the keeper of a job that heals itself."""
        for run, share in self._shares.items():
            is_starting = self.ledger.runs[run].act is Act.START and (self.ledger.terms or not share.state.cue)
            if is_starting or not (cause or run):
                share.end(cause)

    def _end(self, outcome: Outcome, now: float, *, speaks: bool) -> None:
        if self._over_since < math.inf:
            return
        self._over_since = now
        self._offering.release(now)
        self._node.want((), notices.FRONT)
        if self.ledger.terms:
            self._books.leave_line(outcome)
        if speaks:
            self._books.alert(Decree(Act.END, self._gang, outcome=outcome))

    def turn(self, now: float) -> list[tuple[Peer, Bulletin]]:
        """Call it again when a bulletin has come or work on the node has ended, and at `due` at the latest."""
        ledger = self.ledger
        if now - self._last_turn > ledger.silence:
            self._contacts.excuse(now)
            self._led_at = now
        self._last_turn, self.due = now, now + ledger.beat / 2
        self._look(now)
        if self._has_left:
            return []
        is_unled = now - self._led_at > ledger.silence + patience(_STAGGER, self._settings.lease) * (self._rank or 0)
        if self._rank is None or not (self._rank == 0 or is_unled):
            self._lead = None
        elif self._lead is None:
            self._lead = Lead(ledger, self._settings, self._contacts, self._direction.ask, now)
        if self._over_since == math.inf:
            if self._lead and self._take_the_lead(self._lead, now):
                return self.turn(now)
            if self._rank is None and is_unled:
                self._judge_isolation(now)
        if self._over_since == math.inf:
            self._obey(now)
        return self._bulletins(now, is_unled=is_unled)

    def _look(self, now: float) -> None:
        ledger = self.ledger
        for run, share in list(self._shares.items()):
            stage, outcome = share.look(), share.state.outcome
            if ledger.terms:
                if outcome and not outcome.cause and ledger.runs[run].act is Act.STARTED:
                    del self._shares[run]
            elif share.state.is_final:
                self._over_since = min(self._over_since, now)
            elif stage is Stage.RUNNING:
                self._offering.keep(share.launch)
            elif stage is Stage.ENDED:
                self._offering.renew(now)
        if ledger.terms:
            self._stop_runs(self._books.stopped_runs.difference(ledger.stopped_runs))

    def _take_the_lead(self, lead: Lead, now: float) -> bool:
        """Whether a decree was chosen."""
        ledger = self.ledger
        heard = {self._me.host: self._state(), **self._contacts.heard(now, ledger.silence, len(ledger.log))}
        if chosen := lead.turn(heard, now):
            self._contacts.leader = self._me.host
            self._adopt(chosen, now)
            return True
        self._direction = lead.direction
        if outcome := lead.defeat(heard, now):
            if not ledger.terms:
                self._books.note_vote(self._gang, self._accepted(self._vote), outcome)
            has_lost = not ledger.terms or bool(ledger.unplaced)
            self._gave_up = True
            outcome = outcome if has_lost else replace(waiting.HANDED_OVER, by_master=False)
            self.leave(outcome, now, speaks=has_lost and not self._alerted_elsewhere)
        return False

    def _judge_isolation(self, now: float) -> None:
        """An agent without a vote ends when no member is left to tell it that the job has."""
        self._direction = Direction()
        is_alone = self._contacts.refused.issuperset(host for host in self._gang.hosts if host != self._me.host)
        self._has_left = is_alone or now - self._led_at > self._settings.lease + self._settings.start_timeout

    def _obey(self, now: float) -> None:
        ledger, direction = self.ledger, self._direction
        share = self._shares.get(ledger.log[-1].run) if ledger.log else None
        is_master = share is not None and share.launch.master.host == self._me.host
        if share and direction.abort and (is_master or direction.abort.reason != GROWTH):
            share.end(direction.abort)
        elif share and share.state.stage is Stage.NONE and (is_master or direction.cue):
            share.start(direction.cue, ledger.hold_until(ledger.log[-1].run))
        # A member of a launch votes only once its own keeper has ended, so that its fence is final.
        if direction.call and self._rank is not None and (ledger.terms or (share and share.state.stage is Stage.ENDED)):
            vote = paxos.answer(self._vote, direction.call)
            if vote.accepted_in == self._vote.accepted_in or self._remember(vote):
                self._vote = vote
        self._make_offer(now)

    def _remember(self, vote: Vote) -> bool:
        """A stop or a launch that reaches a quorum then sees every start that may have been chosen."""
        if not self.ledger.terms:
            return self._books.note_vote(self._gang, self._accepted(vote), None)
        is_written = not (vote.value and self._accepted(vote)) or self._books.journal(journal_line(vote.value))
        self._stop_runs(self._books.stopped_runs.difference(self.ledger.stopped_runs))
        return is_written

    @staticmethod
    def _accepted(vote: Vote) -> Launch | None:
        return vote.value.launch if vote.value and vote.value.act is Act.START else None

    def _make_offer(self, now: float) -> None:
        """A spare offers all the time, a member when it is asked, and a host that only watches `job_after` never."""
        ask, host, is_spare = self._direction.ask, self._me.host, self._rank is None
        if self.ledger.terms and self._only_watches:
            self._books.show(ask.why if ask else "", ())
            return
        if ask or is_spare or self._offering.ask:
            is_asked = not (self.ledger.terms and (is_spare or host in self.ledger.out))
            self._offering.turn(ask if is_asked else None, now)
            self._books.show(ask.why if ask else "", self._offering.obstacles)
            self.due = min(self.due, self._offering.due) if self._offering.due > now else self.due

    def _state(self) -> Bulletin:
        ledger, node = self.ledger, self._node
        return Bulletin(
            self._me,
            len(ledger.log),
            {run: share.state for run, share in self._shares.items()},
            self._offering.offer,
            None if self._rank is None else self._vote,
            node.active_runs() if ledger.terms else (),
            node.followed_jobs() if ledger.terms and not ledger.runs else {},
            ledger.stopped_runs,
            self._stop,
            self._over_since < math.inf and not (self._is_out or self._gave_up),
            self._gave_up,
            not self._was_listed,
        )

    def _bulletins(self, now: float, *, is_unled: bool) -> list[tuple[Peer, Bulletin]]:
        contacts, state, is_over = self._contacts, self._state(), self._over_since < math.inf
        direction = self._direction if self._lead and not is_over else None
        said, before = (state, direction, state.number, state.stop, is_over), self._said
        self._said, has_news = said, said[0] != before[0] if before else True
        # An agent that was put out may be the only one that knows who follows.
        calls_all = self._lead is not None or (is_over and (is_unled or self._is_out))
        called = []
        if (calls_all or is_unled) and (now >= self._next_call or said[1:] != before[1:]):
            called = [host for host in contacts.peers if calls_all or host in self._gang.hosts]
            self._next_call = now + (BEAT if is_over else self.ledger.beat)
        if has_news and direction:
            self.due = now
        elif has_news and contacts.leader in contacts.peers:
            self._owed[contacts.leader] = contacts.peers[contacts.leader]
        answered, self._owed = [peer for host, peer in self._owed.items() if host not in called], {}
        if is_over:
            all_know = all(contacts.knows(host, state) for host in (contacts.peers if calls_all else [contacts.leader]))
            self._has_left |= all_know or now - self._over_since > (SLACK if self._rank == 0 else 2 * SLACK)
        if not (called or answered):
            return []
        state = _with_fences_shifted(state, -now)
        calling = replace(state, wants_reply=True, direction=direction) if called else state
        outgoing = [(contacts.peers[host], calling) for host in called] + [(peer, state) for peer in answered]
        return [(peer, self._with_news(peer.host, bulletin, now)) for peer, bulletin in outgoing]

    def _with_news(self, host: str, bulletin: Bulletin, now: float) -> Bulletin:
        last = self._contacts.last.get(host)
        known = last.number if last else bulletin.number if host in self._contacts.peers else bulletin.number - 1
        return replace(bulletin, news=self.ledger.news(known, now)) if 0 <= known < bulletin.number else bulletin


def _with_fences_shifted(bulletin: Bulletin, seconds: float) -> Bulletin:
    """Clocks differ, so a fence travels as seconds from now. A message that is slow on its way only makes it later."""
    ended = {run: it for run, it in bulletin.keepers.items() if it.stage is Stage.ENDED}
    shifted = {run: replace(it, fence=it.fence.shifted(seconds)) for run, it in ended.items()}
    return replace(bulletin, keepers={**bulletin.keepers, **shifted}) if shifted else bulletin
