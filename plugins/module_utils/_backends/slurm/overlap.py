"""The way into a node of a running job: one more step in its allocation. Many sites allow no ssh there."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..._inside import visits
from ..._inside.wire import Wire
from ..._job.folder import JobFolder
from ..._job.model import Refusal, State

if TYPE_CHECKING:
    from ..._job.record import NodeView, Record
    from .submission import Submission


def enter(submission: Submission, view: NodeView, record: Record, node: str, wire: Wire) -> None:
    """On the login node."""
    from .login import LOGIN  # noqa: PLC0415 - the step does not pay for it

    if not view.alive or record.state is not State.RUNNING:
        raise Refusal("the job has no allocation with running ranks", "Under Slurm, only a running job can be entered.")
    visits.require_guest(submission.code)
    main = f"{submission.code}/muster_node/_backends/slurm/main.py"
    argv = (submission.python, "-IS", "-Xutf8", main, "visit", submission.local_root_note(node))
    LOGIN.slurm.run_beside(record.extra["slurm"]["job_id"], node, argv, wire.source, wire.sink)


def serve_node(note: str) -> int:
    """In that step."""
    wire = Wire(0, 1)
    with visits.refusals_to(wire), open(note, "rb") as file:
        root = os.fsdecode(file.read())
        visits.serve(wire, JobFolder(root, root))
    return 0
