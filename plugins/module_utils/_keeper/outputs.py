"""The files that a supervisor watches: the done file, the progress file, and a marker in the output folder."""

from __future__ import annotations

import contextlib
import os

from .._job.plan import NodePlan
from .._node.storage import signature
from .loop import Loop, Poll, Task


class Outputs:
    """The master puts a marker in the output folder. If every worker sees it, the folder is shared."""

    def __init__(self, loop: Loop, plan: NodePlan, *, sets_marker: bool) -> None:
        self._loop, self._marker = loop, f"{plan.output_dir}/.muster-{plan.launch.id}"
        self._is_master, self._sets_marker = plan.node_rank == 0, sets_marker
        self._look: Task[bool] | None = None
        self._removal: Task[None] | None = None
        self.prepared = loop.aside(lambda: self._prepare(plan))

    def has_looked_for_marker(self) -> bool:
        """The first call begins the look, so it must come after the master is ready."""
        self._look = self._look or self._loop.aside(lambda: self._is_master or os.path.exists(self._marker))
        return self._look.is_set()

    @property
    def sees_marker(self) -> bool | None:
        return self._look.result() if self._look and self._look.is_set() else None

    def remove_marker(self) -> Task[None]:
        def remove() -> None:
            if self._sets_marker and self.prepared.wait():
                os.unlink(self._marker)

        self._removal = self._removal or self._loop.aside(remove)
        return self._removal

    def done_file(self, plan: NodePlan) -> tuple[bool, bool]:
        """Whether the done file is new since the launch, and whether an old one is there instead. It may block."""
        now = signature(plan.done_file) if plan.node_rank == 0 and self.prepared.is_set() else None
        return (now != self.prepared.result(), now == self.prepared.result()) if now else (False, False)

    def _prepare(self, plan: NodePlan) -> tuple[int, ...] | None:
        if self._sets_marker:
            with contextlib.suppress(OSError):
                os.close(os.open(self._marker, os.O_CREAT, 0o600))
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
