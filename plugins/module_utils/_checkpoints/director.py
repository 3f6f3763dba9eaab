"""The coordinator's handling of checkpoints: what an attempt starts from, and what is kept. Pure, like the gang."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Iterable, Mapping, Sequence

from .._job.checkpoint import Checkpoint, CheckpointStatus
from .._job.model import Cause, Kind, Launch, name_some
from .._job.reasons import CHECKPOINT_LOST
from .._job.settings import Settings
from . import names
from .appraisal import Appraiser
from .catalogue import Catalogue, ranked
from .layouts.base import Wholeness
from .model import Action, Answer, Errand, Found, Shelf, Version
from .rounds import Rounds, Script
from .scene import Candidate, Moment
from .series import is_later, is_same_series, is_torn

_LAST_SILENCE, _LAST_SECONDS = 10.0, 120.0
"""A job that is ending waits so long for a node's sign of life, and so long for its last copies."""
_MOST_NOTES = 6


def copies_wanted(settings: Settings) -> int:
    given = settings.value("job_checkpoint_copies")
    return int(bool(settings.value("job_self_heal")) if given is None else given)


class Director:
    def __init__(self, settings: Settings, launch: Launch) -> None:
        self._settings, self._launch, self._catalogue = settings, launch, Catalogue(launch.hosts)
        self._appraiser, self._rounds = Appraiser(launch, self._catalogue), Rounds(self._hear)
        self.status: CheckpointStatus | None = None
        """None until it is settled what the attempt starts from."""
        self.cause: Cause | None = None
        """Why the attempt must not start."""
        self._attempt, self._has_started = 0, False
        self._notes: dict[str, str] = {}
        self._resumed: Checkpoint | None = None
        self._setback: int | None = None
        self._deleted: tuple[str, ...] = ()

    @property
    def errand(self) -> Errand | None:
        return self._rounds.errand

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
        return is_done or now - self._rounds.began > _LAST_SECONDS

    def begin_attempt(self) -> None:
        self._rounds.errand = self.status = self.cause = self._resumed = self._setback = None
        self._notes = {}

    def _turn(
        self, name: str, begin: Callable[[], Script[None]], shelves: Mapping[str, Shelf], now: float, silence: float
    ) -> bool:
        return self._rounds.turn((name, self._attempt), begin, shelves, now, silence)

    def _hear(self, answers: Mapping[str, Answer]) -> None:
        self._catalogue.hear(answers)
        self._notes.update((note, f"{host}: {note}") for host, it in answers.items() for note in it.notes)

    def _prepare(self, moment: Moment) -> Script[None]:
        catalogue, is_first = self._catalogue, not self._has_started
        answers = yield Errand(0, Action.SURVEY, with_versions=is_first)
        if is_first and not _problems(answers) and (released := self._heed_the_user()):
            answers = yield Errand(0, Action.SURVEY, released=released)
        if problems := _problems(answers):
            host = min(host for host, answer in answers.items() if answer.problem)
            summary = f"the node could not look for checkpoints: {answers[host].problem}"
            self.cause = Cause(Kind.START, summary, host, remedy="Check its mounts.", detail=problems)
            return
        foreign = self._appraiser.arrive(answers, is_new=self._attempt == 1) if is_first else []
        found = {host: [it for it in answer.found if (host, it) not in foreign] for host, answer in answers.items()}
        candidates = self._appraiser.assess(found, moment)
        # What the user has put in the place of an earlier launch's checkpoint is not ours to replace.
        catalogue.withhold(catalogue.replaced_by(it.version for it in candidates if it.wholeness is Wholeness.UNKNOWN))
        failed: list[tuple[Version, str]] = []
        for version in ranked([*catalogue.offered, *_whole(candidates)]):
            problem, is_frugal = yield from self._gather(version)
            if not problem:
                yield from self._start_from(self._laying(version, foreign, is_frugal=is_frugal), candidates, failed)
                return
            failed.append((version, problem))
        if needed := [(version, problem) for version, problem in failed if self._is_needed(version, candidates)]:
            self._give_up(*needed[0])
        else:
            yield from self._start_from(self._laying(None, foreign, is_frugal=False), candidates, failed)

    def _heed_the_user(self) -> tuple[str, ...]:
        """Withhold what was deleted or changed since an earlier launch. Returns the versions to be judged anew."""
        catalogue = self._catalogue
        others = [each for each in catalogue.versions if each.origin != self._launch.origin]
        deleted = [each for each in others if catalogue.was_deleted(each)]
        left = [each for each in others if each not in deleted]
        changed = [each for each in left if catalogue.was_changed(each) or catalogue.lacks_only_random_state(each)]
        catalogue.withhold([*deleted, *(each for each in changed if not catalogue.is_at_hand(each))])
        self._deleted = tuple(each.id for each in deleted)
        return tuple(each.id for each in changed)

    def _gather(self, version: Version) -> Script[tuple[str, bool]]:
        """Bring it into every node's vault. Returns why that has failed, and whether each has only its own shards."""
        catalogue = self._catalogue
        if version not in catalogue.offered and (problems := (yield from self._keep(version, is_last=False))):
            return problems, False
        if not catalogue.is_at_hand(version):
            return f"no node of the job has the part that {name_some(catalogue.missed(version))} wrote", False
        problems = _problems((yield self._fetching(version, None)))
        if not (problems and version.ranks == self._appraiser.ranks and catalogue.is_with_its_ranks(version)):
            return problems, False
        self._notes["frugal"] = f"Each node has only its own shards of {catalogue.path_of(version)}. {problems}."
        return _problems((yield replace(self._fetching(version, None), is_frugal=True))), True

    def _laying(self, version: Version | None, foreign: Sequence[tuple[str, Found]], *, is_frugal: bool) -> Errand:
        """What is foreign stays, unless the script on that node would take it for the newest."""
        aside = [(each.root, each.key) for _host, each in foreign if version and _outbids(each, version)]
        disowned = tuple((host, each.root, each.key) for host, each in foreign)
        laying = Errand(0, Action.LAY, version, aside=tuple(aside), disowned=disowned, deleted=self._deleted)
        if version is None:
            return laying
        is_spread = bool(self._catalogue.keepers(version.root)[1:])
        return replace(laying, sources=self._catalogue.sources(version), is_spread=is_spread, is_frugal=is_frugal)

    def _start_from(
        self, laying: Errand, candidates: Sequence[Candidate], failed: Sequence[tuple[Version, str]]
    ) -> Script[None]:
        catalogue, version, skipped = self._catalogue, laying.version, [each for each, _problem in failed]
        for first, problem in failed[:1]:
            self._notes["skipped"] = f"{catalogue.path_of(first)} could not be used: {problem}."
        catalogue.withhold(skipped)
        partial = [it.version for it in candidates if it.wholeness is Wholeness.PARTIAL]
        blocking = [each for each in partial if self._blocks(each, version)]
        foreign = [each for each in partial if each not in blocking and self._attempt == 1]
        for each in skipped:
            # A job that has one disk and resumes from nothing may have come only to read an earlier job's shard.
            is_visited = each.origin != self._launch.origin and not (version or catalogue.keepers(each.root)[1:])
            (foreign if is_visited else blocking).append(each)
        aside = (*laying.aside, *((each.root, each.key) for each in blocking))
        laying = replace(laying, aside=aside, disowned=(*laying.disowned, *self._on_all_hosts(foreign)))
        if version or aside or laying.disowned or catalogue.versions:
            problems = _problems((yield laying))
            if problems and version:
                self._give_up(version, problems)
                return
        self._has_started = True
        is_restart = self._attempt > self._launch.first_attempt or self._launch.heals or self._settings.backend != "ssh"
        self._appraiser.begin(version if is_restart and version and version.origin == self._launch.origin else None)
        self._resumed = catalogue.describe(version) if version else None
        self._publish(candidates)

    def _on_all_hosts(self, versions: Iterable[Version]) -> tuple[tuple[str, ...], ...]:
        return tuple((host, each.root, each.key) for each in versions for host in self._launch.hosts)

    def _blocks(self, partial: Version, chosen: Version | None) -> bool:
        """Whether a script could take it for its checkpoint. Before a job's first attempt, most is not the job's."""
        if chosen and is_same_series(partial, chosen):
            return partial.key == chosen.key or is_later(partial, chosen)
        is_newer = not chosen or not partial.parts or partial.order >= chosen.order
        return is_newer and (self._attempt > 1 or "/" not in partial.key)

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
            yield from self._copy_and_prune((), is_last=False)
            self._publish(())
        while True:
            yield None
            yield from self._secure(Moment.RUNNING)

    def _secure(self, moment: Moment) -> Script[None]:
        is_last, answers = moment is not Moment.RUNNING, (yield Errand(0, Action.SURVEY))
        if _problems(answers):
            return
        catalogue, appraiser, had_any = self._catalogue, self._appraiser, bool(self._catalogue.versions)
        candidates = appraiser.assess({host: answer.found for host, answer in answers.items()}, moment)
        whole, meant = _whole(candidates), self._accept_the_result(candidates) if moment is Moment.SUCCEEDED else []
        # A setback is noted too, so that no later launch takes it for the newest.
        chosen = [*ranked([*catalogue.offered, *whole])[:1], *ranked(each for each in whole if each.is_setback)[:1]]
        new = next((each for each in chosen if each in whole), None)
        is_kept = new is not None and not (yield from self._keep(new, is_last=is_last))
        if new and is_kept:
            appraiser.to_reach, self._setback = (appraiser.to_reach, new.step) if new.is_setback else (None, None)
            self._publish(candidates)
        if is_kept or meant or (is_last and had_any):
            yield from self._copy_and_prune(meant, is_last=is_last)
        self._publish(candidates)

    def _accept_the_result(self, candidates: Sequence[Candidate]) -> list[Version]:
        """No later launch may replace what a job has ended with. Returns what only looks partial."""
        catalogue = self._catalogue
        for last in catalogue.versions[-1:]:
            if last.is_setback:
                catalogue.add(replace(last, is_setback=False))
        meant = [it.version for it in candidates if it.wholeness is Wholeness.PARTIAL and not is_torn(it.version)]
        gone = [*catalogue.replaced_by(meant), *filter(catalogue.was_deleted, catalogue.versions)]
        catalogue.keep_only(each for each in catalogue.versions if each not in gone)
        return meant

    def _keep(self, version: Version, *, is_last: bool) -> Script[str]:
        """Each node confirms that its part is still as surveyed, so all parts were there at one moment."""
        problems = _problems((yield Errand(0, Action.KEEP, version, is_last=is_last)))
        if not problems:
            self._catalogue.add(version)
        return problems

    def _copy_and_prune(self, meant: Sequence[Version], *, is_last: bool) -> Script[None]:
        catalogue, newest = self._catalogue, next(iter(self._catalogue.offered), None)
        if newest:
            wanted = catalogue.copies_of(newest, copies_wanted(self._settings))
            problems = _problems((yield self._fetching(newest, wanted))) if wanted else ""
            self._notes["copy"] = problems and f"{catalogue.path_of(newest)} lacks a copy. {problems}."
            newest = newest if problems else catalogue.secure(newest)
        catalogue.keep_only(catalogue.worth_keeping(is_last=is_last))
        retained = tuple(each.id for each in catalogue.versions)
        yield Errand(0, Action.PRUNE, newest, retained=retained, disowned=self._on_all_hosts(meant), is_last=is_last)

    def _fetching(self, version: Version, wanted: dict[str, tuple[int, ...]] | None) -> Errand:
        sources = self._catalogue.sources(version)
        return Errand(0, Action.FETCH, version, wanted=wanted, sources=sources, ports=self._catalogue.ports)

    def _publish(self, candidates: Sequence[Candidate]) -> None:
        catalogue, newest = self._catalogue, next(iter(self._catalogue.offered), None)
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


def _outbids(found: Found, version: Version) -> bool:
    is_alike = (found.root, names.series_of(found.key)) == (version.root, names.series_of(version.key))
    return is_alike and names.numbers_in(found.key) >= names.numbers_in(version.key)


def _whole(candidates: Sequence[Candidate]) -> list[Version]:
    return [each.version for each in candidates if each.wholeness is Wholeness.WHOLE]


def _problems(answers: Mapping[str, Answer]) -> str:
    return name_some([f"{host}: {answer.problem}" for host, answer in answers.items() if answer.problem], 2)
