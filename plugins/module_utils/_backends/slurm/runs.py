"""A sweep under Slurm. Each run is a Slurm job of its own."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Mapping

from ..._job import sweep
from ..._job.folder import JobFolder
from ..._job.model import Outcome, State
from ..._job.record import NodeView, Placement, Record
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
    """The sweep's own view, with the state that follows from its runs. Pure."""
    listed, is_submitting = record.settings.runs, view.alive
    records = {run: each.record for run, each in views.items() if each.record}
    ends = {
        run: (each.state, each.outcome.cause if each.outcome else None)
        for run, each in records.items()
        if sweep.counts(record.settings, run, each.state)
    }
    for run in (run for run in listed if run not in ends):
        ends[run] = (State.PENDING, None) if is_submitting else sweep.end_of_missing(cleaned.get(run))
    state, cause = sweep.summed_up(ends)
    own = [each.extra["slurm"] for each in records.values()]
    error = next((each["error"] for each in own if each["error"]), None)
    extra = {"slurm": {"job_id": None, "job_ids": [each["job_id"] for each in own], "error": error}}
    ended_at = max((each.ended_at for each in records.values() if each.ended_at), default=None)
    record = replace(
        record,
        state=state,
        outcome=None if state.active else Outcome(state, cause),
        started_at=min((each.started_at for each in records.values() if each.started_at), default=None),
        ended_at=None if state.active else ended_at,
        extra=extra,
    )
    runs = {run: run_view(views[run], record.settings) for run in (*listed, *records) if run in records}
    alive = any(each.alive for each in views.values())
    return replace(view, record=record, alive=alive, history=(), runs={run: it for run, it in runs.items() if it})
