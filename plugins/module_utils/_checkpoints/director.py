"""The coordinator's handling of checkpoints, as errands that all nodes run at once. Pure, like the gang.

Each task is a generator: it yields an errand, and is sent every node's answer.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Callable, Dict, Generator, Mapping, Optional, Sequence, TypeVar

from .._job.checkpoint import Checkpoint, CheckpointStatus
from .._job.model import Cause, Kind, Launch, name_some
from .._job.reasons import CHECKPOINT_LOST
from .._job.settings import Settings
from .catalogue import Catalogue, merit, ranked
from .judge import Candidate, Moment, Scene, assess, is_same_series
from .layouts.base import Wholeness
from .model import Action, Answer, Errand, Shelf, Version

T = TypeVar("T")
Script = Generator[Optional[Errand], Dict[str, Answer], T]
"""In place of an errand it may yield None, to wait until some node's checkpoints have changed."""

_ERRANDS_AN_ATTEMPT = 10**9
_LAST_SILENCE, _LAST_SECONDS = 10.0, 120.0
"""A job that is ending waits so long for a node's sign of life, and so long for its last copies."""
_MOST_NOTES = 6


def copies_wanted(settings: Settings) -> int:
    given = settings.value("job_checkpoint_copies")
    return int(bool(settings.value("job_self_heal")) if given is None else given)


class Director:
    def __init__(self, settings: Settings, launch: Launch) -> None:
        self._settings, self._launch, self._catalogue = settings, launch, Catalogue(launch.hosts)
        self._ranks = sum(member.procs for member in launch.members)
        self.errand: Errand | None = None
        self.status: CheckpointStatus | None = None
        """None until it is settled what the attempt starts from."""
        self.cause: Cause | None = None
        """Why the attempt must not start."""
        self._task: tuple[str, int] | None = None
        self._script: Script[None] | None = None
        self._attempt = self._number = 0
        self._began = self._moved_at = 0.0
        self._movement: object = None
        self._changes: object = None
        self._notes: dict[str, str] = {}
        self._resumed: Checkpoint | None = None
        self._to_reach: Version | None = None
        """What a restart was given, until the job has saved a checkpoint that is as far."""
        self._setback: int | None = None
        self._inherited: set[tuple[str, str]] | None = None
        """The keys that were there when the launch began."""
        self._deleted: tuple[str, ...] = ()
        self._withheld: set[str] = set()
        """The versions that must not be resumed from."""

    def prepare(self, attempt: int, moment: Moment, shelves: Mapping[str, Shelf], now: float) -> bool:
        """Whether every node has the checkpoint that the attempt starts from, or there is a `cause`."""
        self._attempt = attempt
        if not shelves:
            self.status = CheckpointStatus()
        return self._turn("prepare", lambda: self._prepare(moment), shelves, now, self._settings.start_timeout)

    def watch(self, shelves: Mapping[str, Shelf], now: float) -> None:
        self._turn("watch", self._watch, shelves, now, self._settings.start_timeout)

    def finish(self, moment: Moment, shelves: Mapping[str, Shelf], now: float) -> bool:
        """Whether the last checkpoint is noted and copied, or the time for that is up."""
        is_done = self._turn("finish", lambda: self._secure(moment), shelves, now, _LAST_SILENCE)
        return is_done or now - self._began > _LAST_SECONDS

    def begin_attempt(self) -> None:
        self.errand = self.status = self.cause = self._resumed = self._setback = None
        self._notes = {}

    def _turn(
        self, name: str, begin: Callable[[], Script[None]], shelves: Mapping[str, Shelf], now: float, silence: float
    ) -> bool:
        if not shelves:  # the job has no checkpoints
            return True
        movement, changes = (
            [(it.moved, it.answered) for it in shelves.values()],
            [it.changes for it in shelves.values()],
        )
        if movement != self._movement:
            self._movement, self._moved_at = movement, now
        answers: dict[str, Answer] | None = None
        if self._task != (name, self._attempt):
            self._task, self._script, self._began = (name, self._attempt), begin(), now
        elif self.errand:
            answers = {host: it.answer for host, it in shelves.items() if it.answer and it.answered == self._number}
            if len(answers) < len(shelves) and now - self._moved_at <= silence:
                return False
            hung = Answer(problem=f"its disk has not answered for {silence:g} s")
            answers = {host: answers.get(host, hung) for host in shelves}
            self._catalogue.hear(answers)
            self._notes.update((note, f"{host}: {note}") for host, it in answers.items() for note in it.notes)
        elif self._script is None or changes == self._changes:
            return self._script is None
        self._advance(answers, changes, now)
        return self._script is None

    def _advance(self, answers: dict[str, Answer] | None, changes: object, now: float) -> None:
        try:
            errand = self._script.send(answers) if self._script else None  # type: ignore[arg-type]
        except StopIteration:
            errand = self._script = None
        self._number, self._moved_at = max(self._number, self._attempt * _ERRANDS_AN_ATTEMPT) + 1, now
        self.errand = errand and replace(errand, number=self._number)
        if errand and errand.action is Action.SURVEY:
            self._changes = changes

    def _prepare(self, moment: Moment) -> Script[None]:
        is_first = self._inherited is None
        answers = yield Errand(0, Action.SURVEY, with_versions=is_first)
        if problems := _problems(answers):
            host = min(host for host, answer in answers.items() if answer.problem)
            summary = f"the node could not look for checkpoints: {answers[host].problem}"
            self.cause = Cause(Kind.START, summary, host, remedy="Check its mounts.", detail=problems)
            return
        if is_first:
            self._inherited = {(each.root, each.key) for answer in answers.values() for each in answer.found}
            others = [each for each in self._catalogue.versions if each.origin != self._launch.origin]
            self._deleted = tuple(each.id for each in others if self._catalogue.was_deleted(each))
            self._withheld = set(self._deleted)
        candidates = self._assess(answers, moment)
        # What the user has put in the place of an earlier launch's checkpoint is not ours to replace.
        strange = {(it.version.root, it.version.key) for it in candidates if it.wholeness is Wholeness.UNKNOWN}
        self._withheld |= {each.id for each in self._catalogue.versions if (each.root, each.key) in strange}
        failed: list[tuple[Version, str]] = []
        for version in ranked([*self._offered(), *_whole(candidates)]):
            problem = yield from self._gather(version)
            if not problem:
                yield from self._start_from(version, candidates, failed)
                return
            failed.append((version, problem))
        needed = [(version, problem) for version, problem in failed if self._is_needed(version, candidates)]
        if needed:
            self._give_up(*needed[0])
        else:
            yield from self._start_from(None, candidates, failed)

    def _gather(self, version: Version) -> Script[str]:
        """Bring it into every node's vault. Returns why that has failed."""
        catalogue = self._catalogue
        if version not in catalogue.versions and (problems := (yield from self._keep(version, is_last=False))):
            return problems
        if not catalogue.is_at_hand(version):
            return f"no node of the job has the part that {name_some(catalogue.missed(version))} wrote"
        return _problems((yield self._fetching(version, None)))

    def _start_from(
        self, version: Version | None, candidates: Sequence[Candidate], failed: Sequence[tuple[Version, str]]
    ) -> Script[None]:
        for skipped, problem in failed[:1]:
            self._notes["skipped"] = f"{self._catalogue.path_of(skipped)} could not be used: {problem}."
        self._withheld |= {skipped.id for skipped, _problem in failed}
        partial = [
            it.version for it in candidates if it.wholeness is Wholeness.PARTIAL and self._blocks(it.version, version)
        ]
        aside = tuple((each.root, each.key) for each in (*partial, *(skipped for skipped, _problem in failed)))
        if version or aside or self._catalogue.versions:
            is_spread = bool(version and self._catalogue.keepers(version.root)[1:])
            sources = self._catalogue.sources(version) if version else ()
            laying = Errand(0, Action.LAY, version, sources=sources, aside=aside, is_spread=is_spread)
            problems = _problems((yield replace(laying, deleted=self._deleted)))
            if problems and version:
                self._give_up(version, problems)
                return
        is_restart = self._attempt > self._launch.first_attempt or self._launch.heals or self._settings.backend != "ssh"
        self._to_reach = version if is_restart and version and version.origin == self._launch.origin else None
        self._resumed = self._catalogue.describe(version) if version else None
        self._publish(candidates)

    def _blocks(self, partial: Version, chosen: Version | None) -> bool:
        """Whether a script could take it for its checkpoint. Before a job's first attempt, most is not the job's."""
        is_alike = bool(chosen and is_same_series(partial, chosen))
        if chosen and is_alike and partial.key != chosen.key:
            return merit(partial)[-1] > merit(chosen)[-1]
        is_newer = not chosen or not partial.parts or partial.order >= chosen.order
        return is_alike or (is_newer and (self._attempt > 1 or "/" not in partial.key))

    def _is_needed(self, version: Version, candidates: Sequence[Candidate]) -> bool:
        """Whether to end the job rather than train again from nothing. Not for one that was lost during its copy."""
        is_ours = version.origin == self._launch.origin and version.has_state
        was_safe = version.is_secured or version in _whole(candidates) or self._catalogue.is_at_hand(version)
        return was_safe and (is_ours or bool(self._settings.value("job_resume_args")))

    def _give_up(self, version: Version, problem: str) -> None:
        summary = f"the checkpoint {self._catalogue.path_of(version)} cannot be put together: {problem}"
        remedy = (
            "Bring that node back or free its disk, and launch again. job_fresh=true starts from nothing. "
            "job_checkpoint_copies keeps copies on other nodes."
        )
        self.cause = Cause(Kind.FATAL, summary, reason=CHECKPOINT_LOST, remedy=remedy)

    def _watch(self) -> Script[None]:
        if self._catalogue.versions:
            yield from self._copy_and_prune(is_last=False)
            self._publish(())
        while True:
            yield None
            yield from self._secure(Moment.RUNNING)

    def _secure(self, moment: Moment) -> Script[None]:
        is_last, answers = moment is not Moment.RUNNING, (yield Errand(0, Action.SURVEY))
        if _problems(answers):
            return
        candidates = self._assess(answers, moment)
        whole = _whole(candidates)
        # A setback is noted too, so that no later launch takes it for the newest.
        chosen = [*ranked([*self._offered(), *whole])[:1], *ranked(each for each in whole if each.is_setback)[:1]]
        new = next((each for each in chosen if each in whole), None)
        is_kept = new is not None and not (yield from self._keep(new, is_last=is_last))
        if new and is_kept:
            self._to_reach, self._setback = (self._to_reach, new.step) if new.is_setback else (None, None)
            self._publish(candidates)
        if is_kept or (is_last and self._catalogue.versions):
            yield from self._copy_and_prune(is_last=is_last)
        self._publish(candidates)

    def _keep(self, version: Version, *, is_last: bool) -> Script[str]:
        """Each node confirms that its part is still as surveyed, so all parts were there at one moment."""
        problems = _problems((yield Errand(0, Action.KEEP, version, is_last=is_last)))
        if not problems:
            self._catalogue.add(version)
        return problems

    def _copy_and_prune(self, *, is_last: bool) -> Script[None]:
        catalogue, newest = self._catalogue, next(iter(self._offered()), None)
        if newest:
            wanted = catalogue.copies_of(newest, copies_wanted(self._settings))
            problems = _problems((yield self._fetching(newest, wanted))) if wanted else ""
            self._notes["copy"] = problems and f"{catalogue.path_of(newest)} lacks a copy. {problems}."
            newest = newest if problems else catalogue.secure(newest)
        catalogue.keep_only(catalogue.worth_keeping(self._offered(), is_last=is_last))
        retained = tuple(each.id for each in catalogue.versions)
        yield Errand(0, Action.PRUNE, newest, retained=retained, is_last=is_last)

    def _fetching(self, version: Version, wanted: dict[str, tuple[int, ...]] | None) -> Errand:
        sources = self._catalogue.sources(version)
        return Errand(0, Action.FETCH, version, wanted=wanted, sources=sources, ports=self._catalogue.ports)

    def _offered(self) -> list[Version]:
        return ranked(each for each in self._catalogue.versions if each.id not in self._withheld)

    def _assess(self, answers: Mapping[str, Answer], moment: Moment) -> list[Candidate]:
        scene = Scene(moment, self._launch.hosts, self._ranks, self._launch.origin)
        known = [each for each in self._catalogue.versions if each.id not in self._withheld]
        candidates = assess({host: answer.found for host, answer in answers.items()}, known, scene)
        return [replace(each, version=self._placed(each.version, known)) for each in candidates]

    def _placed(self, version: Version, known: Sequence[Version]) -> Version:
        """With its order among the known ones, which must not depend on the nodes' clocks."""
        is_ours, step = (version.root, version.key) not in (self._inherited or ()), version.step
        for each in (each for each in known if is_same_series(each, version)):
            if each.key == version.key or (
                is_ours and merit(version)[-1] > merit(each)[-1] and each.origin == version.origin
            ):
                version = replace(version, order=max(version.order, each.order + 1))
        given = self._to_reach
        goal = given.step if given and given.step is not None and is_same_series(given, version) else -math.inf
        return replace(version, is_setback=step is not None and step < goal)

    def _publish(self, candidates: Sequence[Candidate]) -> None:
        catalogue, newest = self._catalogue, next(iter(self._offered()), None)
        ahead = [it for it in candidates if not newest or it.version.order > newest.order]
        unknown = [catalogue.path_of(it.version) for it in ahead if it.wholeness is Wholeness.UNKNOWN]
        better = newest and (catalogue.furthest(newest) if self._setback is None else newest)
        self._notes["unknown"] = "".join(
            f"Whether {path} is whole is unknown, so it is left alone." for path in unknown[-1:]
        )
        self._notes["better"] = (better and catalogue.whereabouts(better)) or ""
        notes = tuple(filter(None, self._notes.values()))[-_MOST_NOTES:]
        self.status = CheckpointStatus(
            catalogue.describe(newest) if newest else None, self._resumed, catalogue.kept_bytes, notes, self._setback
        )


def _whole(candidates: Sequence[Candidate]) -> list[Version]:
    return [each.version for each in candidates if each.wholeness is Wholeness.WHOLE]


def _problems(answers: Mapping[str, Answer]) -> str:
    return name_some([f"{host}: {answer.problem}" for host, answer in answers.items() if answer.problem], 2)
