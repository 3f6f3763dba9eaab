"""A job of the folds playbook. Each fold is a Slurm job of its own, named `NAME.fold-FOLD`."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any, Mapping

from .._job.codec import encode
from .._job.folder import JobFolder
from .._job.model import Outcome, State
from .._job.record import NodeView, Record
from .._job.settings import Settings
from .submission import Submission

_WORST_FIRST = (State.RUNNING, State.PENDING, State.FAILED, State.LOST, State.STOPPED, State.SUCCEEDED)


def name_of(group: str, fold: str) -> str:
    return f"{group}.fold-{fold}"


def settings_of(group: Settings, fold: str) -> Settings:
    """Folds never share an output folder, where each would resume from another's checkpoints."""
    output_dir = group.output_dir
    if output_dir and not re.search(r"@\{MUSTER_(FOLD|JOB)\}", output_dir):
        output_dir = f"{output_dir.rstrip('/')}/fold-{fold}"
    options = {name: value for name, value in group.options.items() if name != "folds_list"}
    return replace(
        group, name=name_of(group.name, fold), engine="slurm", fold=fold, output_dir=output_dir, options=options
    )


def folders_of(group: JobFolder) -> dict[str, JobFolder]:
    """Every fold that was ever submitted and not cleaned, in natural order."""
    job_dir, host = os.path.split(group.root)
    jobs, name = os.path.split(job_dir)
    prefix, found = name_of(name, ""), {}
    for entry in os.listdir(jobs) if os.path.isdir(jobs) else ():
        root = f"{jobs}/{entry}/{host}"
        try:
            if entry.startswith(prefix) and Submission.load(root).group == name:
                found[entry[len(prefix) :]] = JobFolder(root, root)
        except (OSError, ValueError):
            continue
    return {fold: found[fold] for fold in sorted(found, key=_natural)}


def summed_up(view: NodeView, record: Record, views: Mapping[str, NodeView]) -> NodeView:
    """Pure."""
    records = {fold: each.record for fold, each in views.items() if each.record}
    states = {each.state for each in records.values()}
    state = next((each for each in _WORST_FIRST if each in states), State.LOST)
    causes = [
        replace(each.outcome.cause, summary=f"fold {fold}: {each.outcome.cause.summary}")
        for fold, each in records.items()
        if each.state is state and each.outcome and each.outcome.cause
    ]
    rows = [_row(fold, each) for fold, each in records.items()]
    slurm = {
        "job_id": None,
        "job_ids": [row["slurm"]["job_id"] for row in rows],
        "error": next((row["slurm"]["error"] for row in rows if row["slurm"]["error"]), None),
    }
    record = replace(
        record,
        state=state,
        outcome=None if state.active else Outcome(state, next(iter(causes), None)),
        started_at=min((each.started_at for each in records.values() if each.started_at), default=None),
        ended_at=None
        if state.active
        else max((each.ended_at for each in records.values() if each.ended_at), default=None),
        extra={"slurm": slurm, "folds": rows},
    )
    return replace(view, record=record, alive=any(each.alive for each in views.values()), history=())


def _row(fold: str, record: Record) -> dict[str, Any]:
    return {
        "fold": fold,
        "name": record.settings.name,
        "state": record.state.value,
        "attempt": record.attempt,
        "cause": encode(record.outcome and record.outcome.cause),
        "started_at": record.started_at,
        "ended_at": record.ended_at,
        "output_dir": record.output_dir,
        "nodes": encode(record.nodes),
        "unstaged": [node.host for node in record.nodes if node.staged and not node.staged.local],
        **record.extra,
    }


def _natural(fold: str) -> list[tuple[int, str]]:
    return [(int(digits or -1), rest) for digits, rest in re.findall(r"([0-9]*)([^0-9]*)", fold)]
