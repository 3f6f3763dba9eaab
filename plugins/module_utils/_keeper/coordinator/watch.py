"""An attempt's health and the use of its time, from the ranks' probes and logged steps. Pure, like the gang."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Sequence

from ..._job.health import Condition, Health, Spell, Suspect, Watched
from ..._job.model import Cause, Kind
from ..._job.reasons import REASONS
from ..._job.steps import Steps
from ..protocol import TROUBLES, Sighting
from . import hangs, stragglers
from .hangs import LONG_HANG_SECONDS, Finding
from .pace import Pace

HANG_SECONDS = 24.0
"""With the time that the news takes to arrive, a hang shows within 30 s."""
_STANDSTILL_SECONDS, _PAUSE_SECONDS = 3.0, 10.0
_MOST_SUSPECTS, _MOST_SPELLS = 16, 50
_LONGEST_SILENCE = 60.0
"""How old the record's account of the time may be."""
_REMEDY = "See stall.txt or stacks.json beside each node's log."


class Watch:
    def __init__(self) -> None:
        self._seen: dict[str, tuple[Sighting, ...]] = {}
        self._heard: dict[str, float] = {}
        self._health = Health()
        self._hang: Finding | None = None
        self._began: float | None = None
        self._judged = self._advanced = self._published = 0.0
        self._collectives = 0
        self._spent = dict.fromkeys(("training", "startup", "hangs", "waiting"), 0.0)
        self._pause = "startup"
        """What the time since the last collective counts as."""
        self._spells: list[Spell] = []
        self._held_at = -math.inf
        """When a rank last waited at a breakpoint. No standstill is older than that."""
        self._pace = Pace()
        self._closed: float | None = None
        self._has_stalled = False
        self.watched: Watched | None = None
        """It changes seldom, since each change is a write to the record."""

    @property
    def has_trained(self) -> bool:
        return self._spent["training"] > 0

    def hear(self, host: str, sightings: tuple[Sighting, ...], now: float) -> None:
        if sightings:
            self._seen[host], self._heard[host] = sightings, now

    def hear_steps(self, host: str, steps: Steps | None, now: float) -> None:
        """Also after `close`, since ranks log until they have ended."""
        if steps:
            is_news = self._pace.hear(host, steps, self._age(now), self._by_collectives(now)["training"])
            if is_news or self._closed is not None:
                self._publish(now)

    def latest(self, now: float) -> Watched:
        """Like `watched`, but up to date."""
        if self._collectives:
            spent = self._by_collectives(now)
            steps = self._pace.steps(spent["training"])
        else:
            spent, steps = self._pace.without_collectives(self._age(now), has_stalled=self._has_stalled)
        rounded = {use: round(seconds, 1) for use, seconds in spent.items()}
        return Watched(self._health, rounded, tuple(self._spells), steps)

    def judge(self, now: float) -> bool:
        """While the ranks run. Whether collectives have advanced."""
        if self._began is None:
            self._began = self._advanced = now
        is_stale = now - self._published > min(max((now - self._began) / 10, 2), _LONGEST_SILENCE)
        if is_stale and self.watched and self.watched.steps and not self._collectives:
            self._publish(now)
        if self._health.verdict is Condition.PAUSED:
            self._health = Health()
            self._publish(now)
        if now - self._judged < 1 or not self._seen:
            return False
        self._age_the_unheard(now)
        seen = [replace(each, quiet_for=min(each.quiet_for, now - self._held_at)) for each in self._sightings()]
        earlier, self._judged, self._health = self._health, now, self._health_of(seen)
        advanced = self._account(seen, now)
        self._note_spell(earlier, now - self._began, min(each.quiet_for for each in seen))
        if _gist(earlier) != _gist(self._health) or (is_stale and self._collectives):
            self._publish(now)
        return advanced

    def hold(self, paused: Sequence[Suspect], now: float) -> None:
        """In place of `judge`, while these ranks wait at a breakpoint."""
        if self._began is None:
            self._began = self._advanced = now
        ranks = tuple(sorted(paused, key=lambda each: each.rank)[:_MOST_SUSPECTS])
        earlier, self._health = self._health, Health(Condition.PAUSED, "muster debug attaches to a rank", ranks)
        self._held_at, self._pause = now, "waiting" if self._pause == "training" else self._pause
        if earlier != self._health:
            self._publish(now)

    def close(self, now: float, *, has_stalled: bool) -> None:
        """When the ranks are told to end."""
        self._closed, self._has_stalled = now, has_stalled
        if self.watched:
            self._account(self._sightings(), now)
            self._pause = "hangs" if has_stalled and self._pause != "startup" else self._pause
            self._publish(now)

    def explain_stall(self, stall: Cause) -> Cause | None:
        """Not while collectives advance, when some rank waits at any moment."""
        seen = self._sightings()
        finding = hangs.find(seen) if all(each.quiet_for >= _STANDSTILL_SECONDS for each in seen) else None
        return self._blame(stall, finding, f"{stall.summary}: {self._words(finding)}") if finding else None

    def explain_timeout(self, timeout: Cause) -> Cause:
        """The rank that timed out has only waited."""
        if self._health.verdict is Condition.PAUSED:
            first = self._health.suspects[0]
            summary = f"rank {first.rank} waited at a breakpoint, at {first.where}. {timeout.summary}"
            remedy = "Use torch.distributed.breakpoint(), or give init_process_group a longer timeout."
            return Cause(Kind.FATAL, summary, host=first.host, rank=first.rank, remedy=remedy)
        late = [each for each in hangs.behind(self._sightings()) if not each.wait and each.trouble != "ended"]
        finding = self._hang or Finding("", tuple((each, hangs.why_absent(each)) for each in late))
        if not finding.suspects:
            return timeout
        summary = f"{self._words(replace(finding, summary=''))}. {timeout.summary}"
        return replace(self._blame(timeout, finding, summary), reason=timeout.reason)

    def _blame(self, cause: Cause, finding: Finding, summary: str) -> Cause:
        first = next(iter(self._suspects(finding)), None)
        host, rank = (first.host, first.rank) if first else (None, None)
        remedy = REASONS[finding.reason].remedy if finding.reason else _REMEDY
        return replace(
            cause, kind=Kind.STALL, summary=summary, host=host, rank=rank, reason=finding.reason, remedy=remedy
        )

    def _age_the_unheard(self, now: float) -> None:
        for host, heard in self._heard.items():
            if now - heard > _PAUSE_SECONDS:
                self._seen[host] = tuple(
                    replace(each, trouble="unheard", wait=None, occupation="", quiet_for=now - heard)
                    for each in self._seen[host]
                )

    def _sightings(self) -> list[Sighting]:
        return sorted((each for own in self._seen.values() for each in own), key=lambda each: each.rank)

    def _health_of(self, seen: Sequence[Sighting]) -> Health:
        self._hang = None
        quiet_for, is_starting = min(each.quiet_for for each in seen), hangs.is_starting(seen) and not self.has_trained
        finding = hangs.find(seen) if quiet_for >= HANG_SECONDS else None
        if quiet_for >= HANG_SECONDS and not (finding or is_starting):
            finding = _all_idle(seen)
        if finding:
            is_hung = _is_hung(finding, seen, is_starting=is_starting)
            self._hang = finding if is_hung else None
            return Health(Condition.HUNG if is_hung else Condition.UNKNOWN, finding.summary, self._suspects(finding))
        if not any(each.counts for each in seen):
            return Health()
        if is_starting or quiet_for >= HANG_SECONDS:
            return Health(
                summary="the job is starting" if is_starting else "collectives have paused, and no rank waits"
            )
        named = [each.rank for each in self._health.suspects if self._health.verdict is Condition.SLOW]
        slow = tuple((replace(each, where=place), why) for each, place, why in stragglers.find(seen, named))
        summary = "collectives advance" + (", but not all ranks keep up" if slow else "")
        return Health(Condition.SLOW if slow else Condition.HEALTHY, summary, self._suspects(Finding("", slow)))

    def _suspects(self, finding: Finding) -> tuple[Suspect, ...]:
        hosts = {each.rank: host for host, own in self._seen.items() for each in own}
        chosen = finding.suspects[:_MOST_SUSPECTS]
        return tuple(
            Suspect(hosts[each.rank], each.rank, each.where, why) for each, why in chosen if each.rank in hosts
        )

    def _words(self, finding: Finding) -> str:
        named = [f"rank {each.rank} {why}, at {each.where}" for each, why in finding.suspects[:1]]
        more = [f"{len(finding.suspects) - 1} more are suspects"] if finding.suspects[1:] else []
        return "; ".join(filter(None, (*named, *more, finding.summary)))

    def _account(self, seen: Sequence[Sighting], now: float) -> bool:
        """A long time between collectives is training too, unless a rank has waited or done other work in it."""
        total = sum(count for each in seen for count in each.counts.values())
        advanced, self._collectives = total != self._collectives, total
        if advanced:
            self._spent[self._pause] += now - self._advanced
            self._advanced = now
            self._pause = "startup" if self._pause == "startup" and hangs.is_starting(seen) else "training"
        elif self._health.verdict is Condition.HUNG:
            self._pause = "hangs"
        elif self._pause == "training" and now - self._advanced > _PAUSE_SECONDS:
            is_held = any(each.wait or each.occupation not in ("", "computing", "pipeline") for each in seen)
            self._pause = "waiting" if is_held else "training"
        return advanced

    def _note_spell(self, earlier: Health, age: float, quiet_for: float) -> None:
        health = self._health
        if health.verdict in (Condition.HUNG, Condition.SLOW):
            began = max(age - quiet_for * (health.verdict is Condition.HUNG), 0)
            began = self._spells.pop().began if earlier.verdict is health.verdict else round(began, 1)
            hosts = tuple(dict.fromkeys(each.host for each in health.suspects))
            words = next((f"rank {each.rank} {each.why}" for each in health.suspects), health.summary)
            self._spells = [*self._spells, Spell(health.verdict, began, round(age, 1), hosts, words)][-_MOST_SPELLS:]

    def _age(self, now: float) -> float:
        """How long the ranks have run, until they were told to end."""
        return 0 if self._began is None else (now if self._closed is None else self._closed) - self._began

    def _by_collectives(self, now: float) -> dict[str, float]:
        uncounted = self._age(now) - sum(self._spent.values())
        return {**self._spent, self._pause: self._spent[self._pause] + max(uncounted, 0)}

    def _publish(self, now: float) -> None:
        self.watched, self._published = self.latest(now), now


def _gist(health: Health) -> tuple[object, ...]:
    return (health.verdict, health.summary, *(each.rank for each in health.suspects))


def _all_idle(seen: Sequence[Sighting]) -> Finding | None:
    left = [each for each in seen if each.trouble != "ended"]
    if not left or any(each.idle_for < HANG_SECONDS - 2 and each.spins_for < LONG_HANG_SECONDS for each in left):
        return None
    return Finding("no rank moves", tuple((each, TROUBLES.get(each.trouble, "stands still")) for each in left))


def _is_hung(finding: Finding, seen: Sequence[Sighting], *, is_starting: bool) -> bool:
    if not finding.suspects:
        # NCCL connects the ranks in their first collective, which takes long in a large job.
        is_connecting = is_starting or all(sum(each.counts.values()) <= 1 for each in seen)
        return not is_connecting or min(each.quiet_for for each in seen) >= LONG_HANG_SECONDS
    return bool(finding.reason) or any(
        each.still_for >= LONG_HANG_SECONDS or each.trouble == "frozen" or not (is_starting or each.occupation)
        for each, _why in finding.suspects
    )
