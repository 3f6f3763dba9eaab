"""Which of the files that the nodes find are the job's own, and how they rank among the known versions. Pure."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping, Sequence

from .._job.model import Launch
from .catalogue import Catalogue
from .judge import assess
from .model import Answer, Found, Stamps, Version
from .roots import SOURCE
from .scene import Candidate, Moment, Scene
from .series import is_behind, is_later, is_same_series

_MOST_LAGGING = 8


class Appraiser:
    def __init__(self, launch: Launch, catalogue: Catalogue) -> None:
        self._launch, self._catalogue = launch, catalogue
        self.ranks = sum(member.procs for member in launch.members)
        self.to_reach: Version | None = None
        """What a restart was given, until the job has saved a checkpoint that is as far."""
        self._inherited: Stamps = set()
        self._lagging: list[Version] = []
        self._has_moved = False

    def arrive(self, answers: Mapping[str, Answer], *, is_new: bool) -> list[tuple[str, Found]]:
        """For a launch's first survey. Returns what is not the job's work, with its host.

        That is what `job_setup` has put into the snapshot, and what a spare has from earlier times.
        """
        self._inherited = {stamp for answer in answers.values() for each in answer.found for stamp in each.stamps}
        known = self._catalogue.versions
        own = [each for each in known if each.origin == self._launch.origin]
        self._has_moved = bool(self._launch.heals or own)
        own = list(filter(self._catalogue.is_at_hand, own))  # every member has a note of the last of these
        setup = {tuple(each) for answer in answers.values() for each in answer.disowned}
        setup -= {(each.root, each.key) for each in known}
        writers = {part.host for each in own[-1:] for part in each.parts}

        def is_foreign(host: str, found: Found) -> bool:
            is_set_up = found.root == SOURCE and not found.is_named and (is_new or (found.root, found.key) in setup)
            is_spare = bool(own) and host not in writers and own[-1].id not in answers[host].held
            return is_set_up or (is_spare and found.root == own[-1].root)

        return [(host, each) for host, answer in answers.items() for each in answer.found if is_foreign(host, each)]

    def begin(self, given: Version | None) -> None:
        """The ranks are about to start. `given` is what they must not fall behind."""
        self.to_reach, self._lagging, self._has_moved = given, [], False

    def assess(self, found: Mapping[str, Sequence[Found]], moment: Moment) -> list[Candidate]:
        launch, known = self._launch, sorted(self._catalogue.offered, key=lambda each: each.order)
        lagging = [
            it for it in self._lagging if not any(is_same_series(it, each) and each.order >= it.order for each in known)
        ]
        clocks = self._catalogue.clocks
        scene = Scene(
            moment, launch.hosts, self.ranks, launch.origin, self._inherited, self._has_moved, tuple(lagging), clocks
        )
        candidates = [
            replace(it, version=self._placed(it.version, known, moment)) for it in assess(found, known, scene)
        ]
        lagging += [each.version for each in candidates if each.lags and each.version not in lagging]
        self._lagging = lagging[-_MOST_LAGGING:]
        return candidates

    def _placed(self, version: Version, known: Sequence[Version], moment: Moment) -> Version:
        """With its order among the known ones, which must not depend on the nodes' clocks."""
        is_new, writers = not version.stamps <= self._inherited, {part.host for part in version.parts}
        for each in (each for each in known if is_same_series(each, version)):
            is_ours = each.origin == version.origin and (is_new or self._has_moved)
            if each.key == version.key and (is_new or is_ours or any(part.host in writers for part in each.parts)):
                # A script that ends by stripping the optimizer from its file wants that one.
                version = replace(
                    version,
                    order=max(version.order, each.order + 1),
                    has_state=version.has_state or each.has_state,
                    has_optimizer=version.has_optimizer or each.has_optimizer,
                )
            elif is_new and is_ours and is_later(version, each):
                version = replace(version, order=max(version.order, each.order + 1))
        goal = self.to_reach
        is_setback = goal is not None and is_same_series(goal, version) and is_behind(version, goal)
        return replace(version, is_setback=is_setback and moment is not Moment.SUCCEEDED)
