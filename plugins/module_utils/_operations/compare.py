"""Keeping the shuffle benchmark's comparison with the job, on its master."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, replace
from typing import Any, Dict, Optional

from .._backends.registry import view_of
from .._job.folder import write_durably
from .._job.model import Cause, Outcome, Refusal, State
from .._job.record import NodeView
from .._node.records import is_kept, latest
from .base import Operation, Target


@dataclass(frozen=True)
class SaveComparison(Operation[NodeView]):
    target: Target
    launch: str
    keys: Dict[str, Any]
    """For the job's result."""
    file_name: str
    """In the output folder, which outlasts `clean`."""
    failure: Optional[Cause]
    """Why the run is worth nothing although every rank exited with 0."""

    def perform(self) -> NodeView:
        folder = self.target.folder
        with folder.locked():
            record = latest(folder)[0]
            if record is None or record.launch.id != self.launch or is_kept(record):
                raise Refusal("another launch of this name came between two runs", "Give each its own job_name.")
            path = os.path.join(record.output_dir, self.file_name)
            write_durably(path, json.dumps(self.keys, indent=2).encode() + b"\n")
            record = replace(record, extra={**self.keys, "comparison_file": path})
            if self.failure:
                record = replace(record, state=State.FAILED, outcome=Outcome(State.FAILED, self.failure))
            folder.save(record)
        return view_of(folder, self.target.host)
