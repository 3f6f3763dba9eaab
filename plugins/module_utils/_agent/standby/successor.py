"""From what the standbys say of a launch that has ended, to what should follow it. Pure."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping

from ..._job import roster
from ..._job.model import Cause, Kind, Launch, Outcome, Peer, Refusal, State
from ..._job.reasons import GPU_LOST
from ..._job.result import HEAL_REMEDY
from ..._job.settings import Settings
from ..._job.successor import UNREACHABLE, Regrouping, faulty_hosts, is_shared, regroup
from .protocol import Message, Succession

MOST_FAILED_STARTS = 3
"""In a row. After so many, the fault is not the nodes'."""


class Survey:
    """`heard` has the last message of each host that answers, with its fence counted from now."""

    def __init__(self, current: Succession, settings: Settings, heard: Mapping[str, Message]) -> None:
        self._current, self._launch, self._settings, self._heard = current, current.launch, settings, heard
        self._locals = {host: each.local for host, each in heard.items() if each.local and host in self._launch.hosts}

    def outcome(self) -> Outcome:
        """The master's verdict counts most, and a member's word that the master is gone least."""
        launch, known = self._launch, [each.outcome for each in self._locals.values() if each.outcome]
        verdict = next((outcome for outcome in known if outcome.by_master), None)
        finished = [each.attempt for each in self._locals.values() if each.has_succeeded]
        if not verdict and len(finished) == len(launch.members) and len(set(finished)) == 1:
            verdict = None if self._settings.done_file else Outcome(State.SUCCEEDED)
        gone = went_down(launch.master.host)
        return verdict or min(known, key=lambda each: each.state is State.LOST, default=Outcome(State.LOST, gone))

    def successor(self, speaker: str) -> Succession:
        outcome = self.outcome()
        try:
            if outcome.cause:
                return self._next(outcome.cause)
        except Refusal as refusal:
            outcome = given_up(outcome, str(refusal))
        return Succession(self._launch, outcome=outcome, speaker=speaker)

    def _next(self, cause: Cause) -> Succession:
        launch, current = self._launch, self._current
        if launch.self_heals >= self._settings.value("job_max_heals"):
            raise Refusal(f"it has done so {launch.self_heals} times, which is job_max_heals", "See status for why.")
        failed_starts = current.failed_starts + 1 if cause.kind in (Kind.START, Kind.REFUSED) else 0
        if failed_starts >= MOST_FAILED_STARTS:
            raise Refusal(f"{failed_starts} starts in a row have failed", "Remove that cause, then run heal.")
        regrouping, retries = self._regroup(cause)
        successor = replace(
            regrouping.applied_to(self._new_launch(regrouping), launch), self_heals=launch.self_heals + 1
        )
        return Succession(successor, self._hold(), retries=retries, failed_starts=failed_starts, is_ours=True)

    def _regroup(self, cause: Cause) -> tuple[Regrouping, int]:
        launch, settings, retries = self._launch, self._settings, self._current.retries
        missing = {host: why for host in launch.hosts if (why := self._why_missing(host))}
        free = [host for host, each in self._heard.items() if host not in launch.hosts and is_fit(each)]
        if cause.host not in launch.hosts or cause.host in missing or not faulty_hosts([cause]):
            return regroup(launch, settings, missing, {}, free), retries
        host, has_run = str(cause.host), cause.kind not in (Kind.START, Kind.REFUSED)
        why = faulty_hosts([cause])[host]
        may_stay = retries < settings.max_restarts and cause.reason != GPU_LOST
        # A full disk that the nodes share would otherwise put out one after another.
        if not is_shared(cause, launch.passed_over):
            out = (missing, {host: why}) if has_run else ({**missing, host: why}, {})
            try:
                return regroup(launch, settings, *out, free), retries
            except Refusal:
                if not may_stay:
                    raise
        elif not may_stay:
            raise Refusal("another node has failed in the same way before", "Remove that cause, then run heal.")
        return regroup(launch, settings, missing, {}, free), retries + 1

    def _why_missing(self, host: str) -> str:
        message = self._heard.get(host)
        if message is None or message.offer is None:
            return UNREACHABLE
        return message.offer.unfit and f"is unfit ({message.offer.unfit})"

    def _new_launch(self, regrouping: Regrouping) -> Launch:
        launch, offers = self._launch, [self._heard[host].offer for host in regrouping.hosts]
        chosen = roster.make([offer.hello for offer in offers if offer and offer.hello])
        attempt = max(launch.first_attempt, *(each.local.attempt for each in self._heard.values() if each.local)) + 1
        peers: dict[str, Peer] = {peer.host: peer for peer in launch.standbys}
        peers.update((host, each.sender) for host, each in self._heard.items())
        return replace(
            launch,
            id=f"{launch.id.partition('_')[0]}_{launch.heals + 1}",
            first_attempt=attempt,
            members=chosen.members,
            port=chosen.port,
            link_port=next(offer.link_port for offer in offers if offer),
            public_key="",
            standbys=tuple(peer for host, peer in peers.items() if host not in regrouping.passed_over),
        )

    def _hold(self) -> float:
        """Each voter knows a time by which the doubted members have no rank left, so the earliest is right."""
        launch = self._launch
        clear = {host for host, each in self._heard.items() if each.offer and each.offer.is_clear}
        doubted = [host for host in launch.hosts if host not in clear]
        voters = [each for each in self._heard.values() if each.vote and each.local]
        return min(max(each.hold, each.local.fence.of(doubted), 0) for each in voters if each.local)


def is_fit(message: Message) -> bool:
    return bool(message.offer and message.offer.hello)


def given_up(outcome: Outcome, why: str) -> Outcome:
    cause = outcome.cause and replace(outcome.cause, remedy=f"The job could not heal itself: {why}")
    return replace(outcome, state=State.FAILED if outcome.state is State.FAILED else State.LOST, cause=cause)


def went_down(host: str) -> Cause:
    return Cause(Kind.LOST, "the keeper or its node went down", host, remedy=HEAL_REMEDY)
