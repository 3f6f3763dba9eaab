"""Slurm as the login node reaches it, with one look at the queue for a whole operation."""

from __future__ import annotations

from functools import cached_property

from ..._job.model import Refusal
from .client import Queue, Slurm


class LoginNode:
    def __init__(self) -> None:
        self._answer: Queue | Refusal | None = None

    @cached_property
    def slurm(self) -> Slurm:
        from ..._node.shell import login_environ  # noqa: PLC0415 - most rounds of a wait ask Slurm nothing

        return Slurm(login_environ())

    def queue(self) -> Queue:
        if self._answer is None:
            try:
                self._answer = self.slurm.queue()
            except Refusal as refusal:
                self._answer = refusal
        if isinstance(self._answer, Refusal):
            raise self._answer
        return self._answer

    def look_again(self) -> None:
        self._answer = None

    def leave_alone(self) -> None:
        """Until `look_again`, views go by the records alone."""
        self._answer = Refusal("Slurm was not asked", "")


LOGIN = LoginNode()
