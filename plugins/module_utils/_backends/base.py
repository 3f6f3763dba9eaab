"""A backend gives a job its nodes. This is what the operations ask of it, about one job on one host."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Iterator, Sequence

from .._job.folder import JobFolder
from .._job.record import NodeView, Record
from .._node.tail import LogFile, LogQuery, Tail

if TYPE_CHECKING:
    from .._inside.wire import Wire


@dataclass
class WaitGoal:
    """What one round of a wait is for."""

    until_started: bool
    only_master: bool
    asked_at: float
    """The uptime at which a scheduler was last asked. The backend updates it, and the next round gets it back."""


class Backend(ABC):
    pauses: tuple[float, float]
    """The shortest and the longest time between two looks at the job's files, in seconds."""

    def __init__(self, folder: JobFolder, host: str) -> None:
        self.folder, self.host = folder, host

    @abstractmethod
    def view(self, recorded: NodeView, record: Record) -> NodeView:
        """Adds what the records do not show."""

    @abstractmethod
    def runs(self, record: Record) -> dict[str, JobFolder]:
        """The folders of a sweep's runs on this host."""

    def parts(self, record: Record) -> list[JobFolder]:
        """The folders of the jobs that have ranks: a sweep's runs, or the job itself."""
        return list(self.runs(record).values()) if record.settings.runs else [self.folder]

    @abstractmethod
    def poll(self, wait: WaitGoal, *, is_last: bool) -> tuple[NodeView, bool]:
        """A cheap view that has at least the record, and whether the wait is over."""

    def end_round(self, wait: WaitGoal, polled: NodeView, *, over: bool) -> tuple[NodeView, bool]:
        """The view and the decision that a round returns, after its last `poll`."""
        return polled, over

    @abstractmethod
    def stop(self, record: Record) -> str:
        """Returns once nothing of the job runs, with the reason if the stop could not be recorded."""

    @abstractmethod
    def tail(self, view: NodeView, query: LogQuery, *, is_run: bool) -> Tail:
        """The end of the logs of a job that is no sweep. `is_run` says that other runs are shown beside it."""

    @abstractmethod
    def followed(self, record: Record, query: LogQuery, attempts: Sequence[int], *, is_run: bool) -> Iterator[LogFile]:
        """The files to follow, oldest first. Some may not exist yet."""

    @abstractmethod
    def visit(self, view: NodeView, record: Record, node: str, wire: Wire) -> None:
        """Has that node hold the conversation, until it ends. Raises Refusal if the node cannot be entered."""

    @abstractmethod
    def clean(self, record: Record | None) -> None:
        """Removes what an ended job has outside its folder, and notes a run's end in its sweep's journal."""
