"""A Slurm job's state: its records, corrected by what Slurm says now. Each run of a sweep is a Slurm job."""

from __future__ import annotations

import contextlib
import time
from dataclasses import replace
from typing import Mapping, Sequence

from ..._job import after, sweep
from ..._job.codec import FormatError
from ..._job.folder import JobFolder
from ..._job.goodput import carried_on
from ..._job.merge import merge
from ..._job.model import Cause, Kind, Outcome, Refusal, State
from ..._job.record import NodeView, PastAttempt, Placement, Record
from ..._node import journal, processes
from ..._node.records import latest, recorded_view, run_view
from .client import Entry
from .login import LOGIN
from .policy import with_failed_nodes
from .submission import Submission

# Longer than Slurm takes to clear up after a job. From then on a verdict stands without asking.
_CLEARED_AFTER = 600
# REVOKED: another cluster of a federation runs the job.
_HOLDS_NODES = ("REVOKED", "RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "COMPLETING")


def submission_in(folder: JobFolder) -> Submission:
    try:
        return Submission.load(folder.root)
    except (FormatError, ValueError, FileNotFoundError) as error:
        remedy = "Cancel the job with scancel if squeue shows it, and remove that folder."
        raise Refusal(f"{folder.root}/submission.json cannot be read ({error})", remedy) from None


def seen_by_slurm(recorded: NodeView, folder: JobFolder) -> NodeView:
    record = recorded.record
    if record is None or record.settings.backend != "slurm":
        return recorded
    if not record.settings.runs:
        return _with_failed_dependency(_corrected(recorded, record, folder), folder)
    views = {run: view_of(each, recorded.host) for run, each in runs_of(folder).items()}
    return _summed_up(recorded, record, views, journal.placements(folder))


def _with_failed_dependency(seen: NodeView, folder: JobFolder) -> NodeView:
    """Slurm cancels a job whose dependency can never hold, which would look like a stop."""
    record = seen.record
    if not record or record.state is not State.STOPPED or seen.stopped or record.started_at:
        return seen
    for name, origin in record.launch.after.items():
        other = latest(folder.sibling(name))[0]
        if other and other.launch.origin == origin:  # so it is older than this job, and no circle leads back here
            cause = after.why_never(name, merge([view_of(folder.sibling(name), seen.host)]))
        else:
            cause = Cause(
                Kind.REFUSED, f"it follows {name}, which did not succeed that time", remedy="Launch it again."
            )
        if cause:
            return replace(seen, record=record.ended(Outcome(State.FAILED, cause), record.ended_at))
    return seen


def view_of(folder: JobFolder, host: str, *, history: bool = False) -> NodeView:
    return seen_by_slurm(recorded_view(folder, host, history=history), folder)


def runs_of(group: JobFolder) -> dict[str, JobFolder]:
    """Every run that was ever submitted and not cleaned, in natural order."""
    prefix, found = sweep.name_of(group.name, ""), {}
    for folder in group.siblings(prefix):
        with contextlib.suppress(OSError, ValueError):
            if Submission.load(folder.root).settings.sweep == group.name:
                found[folder.name[len(prefix) :]] = folder
    return {run: found[run] for run in sorted(found, key=sweep.natural)}


def _summed_up(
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


def _corrected(view: NodeView, record: Record, folder: JobFolder) -> NodeView:
    """The queue is read before the record, so a job that has left the one has had its last word in the other."""
    submission = submission_in(folder)
    submitter_lives = _is_being_submitted(record)  # first, since it writes the receipt before it ends
    receipt, error = submission.receipt(), ""
    entries: list[Entry] | None = None
    job_id = record.extra.get("slurm", {}).get("job_id") or (receipt.job_id if receipt else None)
    if record.verdict and time.time() - (record.ended_at or 0) > _CLEARED_AFTER:
        entries = []
    else:
        try:
            queue = LOGIN.queue()
            being_submitted = receipt.at > queue.asked_at if receipt else submitter_lives
            entries = queue.of(record.launch.id) or (None if being_submitted else [])
        except Refusal as refusal:
            error = refusal.cause.summary
    history = view.history
    with contextlib.suppress(FormatError, OSError):
        fresh = folder.load(folder.attempts()[-1])
        if fresh.launch.id == record.launch.id:
            history += (PastAttempt.of(record),) if fresh.attempt > record.attempt else ()
            record = fresh
    if entries == [] and job_id and not record.verdict:
        entries = list(filter(None, [LOGIN.slurm.accounted(job_id)]))
    view = reconcile(replace(view, history=history), record, entries, submission.slurm_log, ran=submission.has_run)
    if entries is not None and not record.outcome:
        view = _with_failed_nodes(view, record)
    if not view.record:
        raise AssertionError("reconcile keeps the record")
    if entries is not None and not view.alive and submission.launch.id == record.launch.id:
        submission.forget_secrets()
    slurm = {
        "job_id": job_id,
        "state": None,
        "reason": None,
        "node_list": None,
        "requeues": 0,
        **view.record.extra.get("slurm", {}),
        "excluded": sorted(record.launch.passed_over),
        "script": submission.script,
        "log": submission.slurm_log,
        "error": error or None,
    }
    return replace(view, record=replace(view.record, extra={"slurm": slurm}))


def reconcile(
    view: NodeView, record: Record, entries: Sequence[Entry] | None, log: str, *, ran: bool = False
) -> NodeView:
    """Pure. `entries` is None where Slurm's word is missing, which never means that the job has ended.

    `ran` says that the batch script has been started, though it may not have come as far as writing a record.
    """
    active = [entry for entry in entries or () if entry.active]
    alive = bool(active) if entries is not None else not record.verdict
    holder = next((entry for entry in active if entry.state in _HOLDS_NODES), None)
    history, own = view.history, record.extra.get("slurm", {})
    handed_over = record.outcome and not record.verdict
    entry = holder or next(iter(active), None) or _last_word(entries or (), None if handed_over else own.get("job_id"))
    if not record.verdict:
        if not alive:
            # Only a cancel or a deadline takes a waiting job out of the queue.
            cancelled = entry is None and bool(handed_over or not (ran or own))
            record = record.ended(_unrecorded_end(entry, log, stopped=view.stopped or cancelled), record.ended_at)
        elif record.outcome or (own and entries is not None and not holder):
            history = (*history, PastAttempt.of(record))
            record = _awaiting(record)
            entry = next((each for each in active if each.state == "PENDING"), entry)
    said = {"job_id": entry.job_id, "state": entry.state, "reason": entry.reason or None} if entry else {}
    record = replace(record, extra={"slurm": {**record.extra.get("slurm", {}), **said}})
    return replace(view, attempt=record.attempt, record=record, alive=alive, history=history)


def _with_failed_nodes(view: NodeView, cut_short: Record) -> NodeView:
    """For an attempt that Slurm has ended before its batch script could say why."""
    outcome = view.record.outcome if view.record else None
    is_requeued, node_list = view.attempt > cut_short.attempt, cut_short.extra.get("slurm", {}).get("node_list")
    if not (view.record and node_list and (is_requeued or (outcome and outcome.state is State.LOST))):
        return view
    cause = with_failed_nodes(Cause(Kind.LOST, ""), LOGIN.slurm.failed_nodes(node_list))
    if not cause.host:
        return view
    if outcome:
        return replace(view, record=replace(view.record, outcome=replace(outcome, cause=cause)))
    return replace(view, history=(*view.history[:-1], replace(view.history[-1], cause=cause)))


def _is_being_submitted(record: Record) -> bool:
    return record.machine == processes.this_machine() and processes.is_alive(record.keeper)


def _last_word(entries: Sequence[Entry], job_id: str | None) -> Entry | None:
    """In a chain, prefer the job that ended the work to its successor, which was cancelled unused."""
    return next((entry for entry in entries if entry.job_id == job_id), entries[-1] if entries else None)


def _awaiting(record: Record) -> Record:
    slurm = {**record.extra.get("slurm", {}), "node_list": None}
    return replace(
        record,
        attempt=record.attempt + 1,
        state=State.PENDING,
        outcome=None,
        nodes=(),
        settled=False,
        watched=None,
        earlier=carried_on(record),
        started_at=None,
        ended_at=None,
        extra={"slurm": slurm},
    )


def _unrecorded_end(entry: Entry | None, log: str, *, stopped: bool) -> Outcome:
    if stopped or (entry and entry.state == "CANCELLED"):
        return Outcome(State.STOPPED)
    if entry is None:
        summary = "Slurm no longer knows the job, which left no verdict"
        return Outcome(State.LOST, Cause(Kind.LOST, summary, remedy=f"See {log}, then launch it again."))
    summary = f"Slurm ended job {entry.job_id} as {entry.state}" + (f" ({entry.reason})" if entry.reason else "")
    if entry.state == "FAILED":
        remedy = f"See {log}. The compute nodes must have sbatch_python, and share job_state_dir with the login node."
        return Outcome(State.FAILED, Cause(Kind.START, summary, remedy=remedy))
    return Outcome(State.LOST, Cause(Kind.LOST, f"{summary}, and it left no verdict", remedy=f"See {log}."))
