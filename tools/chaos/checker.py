"""Holds what the playbooks claimed against what the ranks and the process tables show. Pure.

It goes by the order of events, on the one clock that the lab's nodes share, and never by how long anything took.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

IN_FLIGHT = 5
"""The lines that a node may take with it when it dies, or when its keeper and guardian die in the same instant."""


class Count(StrEnum):
    FALSE_SUCCESS = "false successes"
    ORPHAN = "orphans"
    OVERLAP = "overlapping attempts"
    LOST_LOG = "lost logs"
    STUCK = "stuck jobs"
    WRONG_CAUSE = "wrong causes"
    NOT_HEALED = "faults that self-healing left to a controller"
    LOST_CHECKPOINT = "lost checkpoints"
    MIXED_STEPS = "attempts whose ranks began from different saves"
    TORN_CHECKPOINT = "ranks that were given a partial checkpoint"


@dataclass(frozen=True)
class Life:
    """A rank's own record."""

    gang: str
    attempt: int
    rank: int
    world: int
    host: str
    pid: int
    born: float
    said: int
    met: Sequence[str] = ()
    """The gangs that had a process, running or frozen, when this rank was born."""
    finished: bool = False


@dataclass(frozen=True)
class Claim:
    """What a playbook said. One that was killed has no result."""

    playbook: str
    began: float
    ended: float
    green: bool
    result: Mapping[str, Any] | None


@dataclass(frozen=True)
class Strike:
    what: str
    attempt: int
    culprit: str | None
    """The host that the job should blame. None where the job should not notice."""
    survived: bool = False


@dataclass(frozen=True)
class Census:
    """The process tables at a moment when the job should have nothing left."""

    when: str
    processes: Sequence[str]


@dataclass
class Evidence:
    lives: list[Life] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    strikes: list[Strike] = field(default_factory=list)
    censuses: list[Census] = field(default_factory=list)
    logs: dict[str, str] = field(default_factory=dict)
    """By HOST/attempt-N/FILE."""
    deaths: list[tuple[str, str]] = field(default_factory=list)
    """The host and gang, wherever nothing was left that could have written a log."""
    stuck: str = ""
    rescues: list[str] = field(default_factory=list)
    """The faults after which a job that should heal itself had ended."""


@dataclass(frozen=True)
class Finding:
    count: Count
    text: str


def check(evidence: Evidence) -> list[Finding]:
    found = {
        Count.FALSE_SUCCESS: _false_successes(evidence),
        Count.ORPHAN: _orphans(evidence),
        Count.OVERLAP: _overlaps(evidence.lives),
        Count.LOST_LOG: _lost_logs(evidence),
        Count.STUCK: iter([evidence.stuck] if evidence.stuck else []),
        Count.WRONG_CAUSE: _wrong_causes(evidence),
        Count.NOT_HEALED: (f"{number}. {what}" for number, what in enumerate(evidence.rescues, 1)),
    }
    return [Finding(count, text) for count, texts in found.items() for text in dict.fromkeys(texts)]


def _attempts(claim: Claim) -> list[Mapping[str, Any]]:
    return [claim.result, *claim.result.get("history", ())] if claim.result else []


def _is_whole(lives: Sequence[Life]) -> bool:
    return any({each.rank for each in lives if each.gang == life.gang} == set(range(life.world)) for life in lives)


def _false_successes(evidence: Evidence) -> Iterator[str]:
    finished = [life for life in evidence.lives if life.finished]
    for claim in evidence.claims:
        succeeded = {each["attempt"] for each in _attempts(claim) if each["state"] == "succeeded"}
        if claim.playbook == "wait" and claim.green:
            succeeded.add(claim.result["attempt"] if claim.result else 0)
        for attempt in succeeded:
            if not _is_whole([life for life in finished if life.attempt == attempt]):
                yield f"{claim.playbook} says that attempt {attempt} succeeded, but not every rank finished"


def _orphans(evidence: Evidence) -> Iterator[str]:
    for census in evidence.censuses:
        if census.processes:
            yield f"{census.when}: {'; '.join(census.processes)}"
    launches = [claim for claim in evidence.claims if claim.playbook == "launch"]
    for stop in (claim for claim in evidence.claims if claim.playbook == "stop" and claim.green):
        for life in evidence.lives:
            asked_for = any(launch.ended > stop.began and launch.began < life.born for launch in launches)
            if life.born > stop.ended and not asked_for:
                yield f"attempt {life.attempt} began on {life.host} after a stop, with no launch"


def _overlaps(lives: Sequence[Life]) -> Iterator[str]:
    for life in lives:
        for gang in set(life.met) - {life.gang}:
            yield f"{life.gang} began while {gang} had a process"
        if sum((each.gang, each.rank) == (life.gang, life.rank) for each in lives) > 1:
            yield f"{life.gang} had rank {life.rank} twice"


def _lost_logs(evidence: Evidence) -> Iterator[str]:
    for life in evidence.lives:
        due = life.said - (IN_FLIGHT if (life.host, life.gang) in evidence.deaths else 0)
        line = re.compile(rf"{re.escape(life.gang)} rank {life.rank} step (\d+) \.{{400}}$", re.MULTILINE)
        for name in (f"rank-{life.rank}.log", "node.log"):
            path = f"{life.host}/attempt-{life.attempt}/{name}"
            missing = set(range(1, due + 1)) - set(map(int, line.findall(evidence.logs.get(path, ""))))
            if missing:
                yield f"{path} lacks {len(missing)} of rank {life.rank}'s {life.said} lines, from line {min(missing)}"


def _wrong_causes(evidence: Evidence) -> Iterator[str]:
    """Every playbook that gives a cause must name the host, and at least one must give it."""
    told = [each for claim in evidence.claims for each in _attempts(claim) if each["cause"]]
    for strike in evidence.strikes:
        causes = [each["cause"] for each in told if each["attempt"] == strike.attempt]
        wrong = [cause for cause in causes if cause["host"] != strike.culprit]
        if strike.culprit is None:
            if not strike.survived:
                yield f"{strike.what}: attempt {strike.attempt} should have gone on"
        elif wrong:
            yield f"{strike.what}: attempt {strike.attempt} blames {wrong[0]['host']}: {wrong[0]['summary']}"
        elif not causes:
            yield f"{strike.what}: attempt {strike.attempt} has no cause"
