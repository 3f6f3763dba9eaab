"""Runs the director's scripts: one errand at a time for all nodes, and the next once all have answered. Pure."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Dict, Generator, Mapping, Optional, TypeVar

from .model import Action, Answer, Errand, Shelf

T = TypeVar("T")
Script = Generator[Optional[Errand], Dict[str, Answer], T]
"""It yields an errand, and is sent every node's answer. It yields None to wait until some node's files have changed."""

_ERRANDS_AN_ATTEMPT = 10**9


class Rounds:
    def __init__(self, hear: Callable[[Mapping[str, Answer]], None]) -> None:
        """`hear` gets all answers, before the script does."""
        self._hear = hear
        self.errand: Errand | None = None
        self.began = 0.0
        """When the present script did."""
        self._task: tuple[str, int] = "", 0
        self._script: Script[None] | None = None
        self._number, self._moved_at = 0, 0.0
        self._movement: object = None
        self._changes: object = None

    def turn(
        self,
        task: tuple[str, int],
        begin: Callable[[], Script[None]],
        shelves: Mapping[str, Shelf],
        now: float,
        silence: float,
    ) -> bool:
        """Whether the script has ended. `task` is its name and attempt, and another one replaces the script."""
        if not shelves:  # the job has no checkpoints
            return True
        movement = [(each.moved, each.answered) for each in shelves.values()]
        changes = [each.changes for each in shelves.values()]
        if movement != self._movement:
            self._movement, self._moved_at = movement, now
        answers: dict[str, Answer] | None = None
        if self._task != task:
            self._task, self._script, self.began = task, begin(), now
        elif self.errand:
            answers = {host: it.answer for host, it in shelves.items() if it.answer and it.answered == self._number}
            if len(answers) < len(shelves) and now - self._moved_at <= silence:
                return False
            hung = Answer(problem=f"its disk has not answered for {silence:g} s")
            answers = {host: answers.get(host, hung) for host in shelves}
            self._hear(answers)
        elif self._script is None or changes == self._changes:
            return self._script is None
        self._advance(answers, changes, now)
        return self._script is None

    def _advance(self, answers: dict[str, Answer] | None, changes: object, now: float) -> None:
        try:
            errand = self._script.send(answers) if self._script else None  # type: ignore[arg-type]
        except StopIteration:
            errand = self._script = None
        self._number, self._moved_at = max(self._number, self._task[1] * _ERRANDS_AN_ATTEMPT) + 1, now
        self.errand = errand and replace(errand, number=self._number)
        if errand and errand.action is Action.SURVEY:
            self._changes = changes
