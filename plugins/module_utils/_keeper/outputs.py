"""The files that a supervisor watches: the done file, the progress file, and the markers of shared folders."""

from __future__ import annotations

from .._checkpoints.roots import OUTPUT, Election, roots_of
from .._job.plan import NodePlan
from .._node.storage import signature
from .loop import Loop, Poll, Task


class Outputs:
    def __init__(self, loop: Loop, plan: NodePlan) -> None:
        self._loop, self.election = loop, Election(roots_of(plan), f"{plan.launch.id}-{plan.attempt}")
        self._removal: Task[None] | None = None
        self.prepared = loop.aside(lambda: self._prepare(plan))

    @property
    def looks_after_output(self) -> bool | None:
        """Of the nodes that share the output folder, one does."""
        return any(root.key == OUTPUT for root in self.election.won) if self.prepared.is_set() else None

    def remove_markers(self) -> Task[None]:
        """Not before all nodes are ready, unless the job ends."""

        def remove() -> None:
            self.prepared.wait()
            self.election.tidy()

        self._removal = self._removal or self._loop.aside(remove)
        return self._removal

    def done_file(self, plan: NodePlan) -> tuple[bool, bool]:
        """Whether the done file is new since the launch, and whether an old one is there instead. It may block."""
        now = signature(plan.done_file) if plan.node_rank == 0 and self.prepared.is_set() else None
        return (now != self.prepared.result(), now == self.prepared.result()) if now else (False, False)

    def _prepare(self, plan: NodePlan) -> tuple[int, ...] | None:
        self.election.run()
        return signature(plan.done_file)


class ProgressFile:
    def __init__(self, loop: Loop, path: str) -> None:
        self._signature = Poll(loop, lambda: signature(path) or (), None) if path else None
        self._seen: tuple[int, ...] | None = None
        self._changes = 0

    def changes(self) -> int:
        """How often the file has been seen to change."""
        earlier, self._seen = self._seen, self._signature.latest() if self._signature else None
        self._changes += earlier not in (None, self._seen)
        return self._changes
