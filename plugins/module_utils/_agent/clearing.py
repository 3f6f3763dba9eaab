"""One node's part in moving the files of earlier launches aside."""

from __future__ import annotations

from .._job.model import Refusal
from .._node.inheritance import Inheritance
from .._node.records import is_kept, latest
from .check import NodeCheck
from .model import Clearing, Plan


def clear(check: NodeCheck, plan: Plan, clearing: Clearing) -> tuple[str, ...]:
    """Returns the new places, or in check mode what they would be."""
    part = check.part
    folder, record = part.folder, latest(part.folder)[0]
    inheritance = check.inheritance(fresh=clearing.fresh)
    if record and clearing.fresh and not inheritance:
        runs = plan.waiting.attempts if plan.waiting else {}
        inheritance = Inheritance.of_record(folder, record, clearing.output_dir, runs)
    if part.check_mode or not inheritance:
        return inheritance.preview(clearing.stamp)
    with folder.locked():
        record = latest(folder)[0]
        if record and is_kept(record) and (clearing.fresh or not check.probe.view.alive):
            raise Refusal(f"another launch of {part.settings.name} came first", "See its status, then try again.")
        return inheritance.set_aside(clearing.stamp, plan.launch.owner)
