"""The files by which a job speaks to its keeper: done file, progress file, and whether the output folder is shared."""

from __future__ import annotations

import contextlib
import os

from .._job.plan import NodePlan


def signature(path: str) -> tuple[int, ...] | None:
    """Compared only with an earlier one, so the clocks of node and file server need not agree."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Outputs:
    def __init__(self, plan: NodePlan) -> None:
        self._stale_done_file = signature(plan.done_file)
        self._progress_seen: dict[str, tuple[int, ...] | None] = {}
        self._changes = 0
        self._marker = f"{plan.output_dir}/.muster-{plan.launch.id}"
        self._owns_marker = plan.node_rank == 0 and len(plan.launch.members) > 1
        if self._owns_marker:
            with contextlib.suppress(OSError):
                os.close(os.open(self._marker, os.O_CREAT, 0o600))
        self.shared_with_master = plan.node_rank == 0 or os.path.exists(self._marker)

    def remove_marker(self) -> None:
        if self._owns_marker:
            self._owns_marker = False
            with contextlib.suppress(OSError):
                os.unlink(self._marker)

    def is_done(self, plan: NodePlan) -> bool:
        return signature(plan.done_file) not in (None, self._stale_done_file)

    def begin_attempt(self, plan: NodePlan) -> None:
        self._progress_seen, self._changes = {plan.progress_file: signature(plan.progress_file)}, 0

    def progress(self) -> int:
        """How often the progress file has been seen to change in this attempt."""
        for path, seen in self._progress_seen.items():
            self._progress_seen[path] = signature(path) if path else None
            self._changes += self._progress_seen[path] != seen
        return self._changes
