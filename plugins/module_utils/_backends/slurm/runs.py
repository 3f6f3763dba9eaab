"""A sweep or folds under Slurm. Each run is a Slurm job of its own."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Mapping

from ..._job import sweep
from ..._job.codec import encode
from ..._job.folder import JobFolder
from ..._job.model import Outcome, State
from ..._job.record import NodeView, Placement, Record
from ..._job.settings import Settings
from ..._node.records import run_view
from .submission import Submission


def folders_of(group: JobFolder) -> dict[str, JobFolder]:
    """Every run that was ever submitted and not cleaned, in natural order."""
    prefix, found = sweep.name_of(group.name, ""), {}
    for folder in group.siblings(prefix):
        with contextlib.suppress(OSError, ValueError):
            if Submission.load(folder.root).group == group.name:
                found[folder.name[len(prefix) :]] = folder
    return {run: found[run] for run in sorted(found, key=sweep.natural)}


def summed_up(
    view: NodeView, record: Record, views: Mapping[str, NodeView], cleaned: Mapping[str, Placement]
) -> NodeView:
    """Pure. A run that a sweep no longer lists counts only while it is active."""
    listed, is_submitting = record.settings.runs, view.alive
    records = {run: each.record for run, each in views.items() if each.record}
    ends = {
        run: (each.state, each.outcome.cause if each.outcome else None)
        for run, each in records.items()
        if not listed or run in listed or each.state.active
    }
    for run in (run for run in sweep.runs_of(record.settings) if run not in ends):
        ends[run] = (State.PENDING, None) if is_submitting else sweep.end_of_missing(cleaned.get(run))
    state, cause = sweep.summed_up({run if listed else run.replace("-", " ", 1): end for run, end in ends.items()})
    own = [each.extra["slurm"] for each in records.values()]
    error = next((each["error"] for each in own if each["error"]), None)
    extra: dict[str, Any] = {"slurm": {"job_id": None, "job_ids": [each["job_id"] for each in own], "error": error}}
    ended_at = max((each.ended_at for each in records.values() if each.ended_at), default=None)
    record = replace(
        record,
        state=state,
        outcome=None if state.active else Outcome(state, cause),
        started_at=min((each.started_at for each in records.values() if each.started_at), default=None),
        ended_at=None if state.active else ended_at,
        extra=extra if listed else {**extra, "folds": [_fold(each, record.settings) for each in records.values()]},
    )
    runs = {run: run_view(views[run], record.settings) for run in (*listed, *records) if listed and run in records}
    alive = any(each.alive for each in views.values())
    return replace(view, record=record, alive=alive, history=(), runs={run: it for run, it in runs.items() if it})


def _fold(record: Record, latest: Settings) -> dict[str, Any]:
    return {
        "fold": record.settings.fold,
        "name": record.settings.name,
        "state": record.state.value,
        "attempt": record.attempt,
        "cause": encode(record.outcome and record.outcome.cause),
        "started_at": record.started_at,
        "ended_at": record.ended_at,
        "output_dir": record.output_dir,
        "outdated": list(sweep.outdated(record.settings, latest)),
        "nodes": encode(record.nodes),
        "unstaged": [node.host for node in record.nodes if node.staged and not node.staged.local],
        **record.extra,
    }
