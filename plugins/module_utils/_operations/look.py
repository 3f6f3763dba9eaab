"""What a node knows about a job, and about all its jobs."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass, replace
from typing import Dict

from .._job.codec import FormatError
from .._job.folder import JobFolder, jobs_dir
from .._job.model import State
from .._job.record import NodeView, PastAttempt, Record
from .._node import processes
from .base import Operation, Target

HISTORY = 100


def latest(folder: JobFolder) -> tuple[Record | None, str]:
    """The newest record, or what can stand in for it, and what is wrong with it."""
    attempts = folder.attempts()
    if not attempts:
        return None, ""
    try:
        return folder.load(attempts[-1]), ""
    except (FormatError, OSError) as error:
        damage = f"{folder.record_path(attempts[-1])} is damaged ({error})"
    try:
        claim = folder.load_claim()
    except (FormatError, OSError):
        return None, damage
    node = replace(claim.node, state=State.RUNNING, log=folder.with_logs_of(claim).node_log(attempts[-1]))
    return replace(claim, attempt=attempts[-1], state=State.RUNNING, node=node), damage


def is_here(record: Record) -> bool:
    return record.machine == processes.this_machine()


def is_kept(record: Record) -> bool:
    same_boot = record.machine.boot == processes.this_machine().boot
    return same_boot and (processes.is_alive(record.keeper) or processes.is_alive(record.guardian))


def view_of(folder: JobFolder, host: str, *, history: bool = True) -> NodeView:
    record, damage = latest(folder)
    alive = record is not None and is_kept(record)
    if record and not alive and not (record.outcome and record.outcome.final):
        record, damage = latest(folder)  # its keeper may have had a last word since
        alive = record is not None and is_kept(record)
    attempts = folder.attempts()
    if record is None:
        return NodeView(host, attempt=max(attempts, default=0), damage=damage)
    if not record.outcome:
        with contextlib.suppress(OSError, ValueError), open(folder.results(record.attempt), "rb") as file:
            record = replace(record, extra=json.load(file))
    confirmed = record.outcome is not None and host not in record.outcome.unconfirmed
    past = []
    for attempt in attempts[-HISTORY:] if history else ():
        with contextlib.suppress(FormatError, OSError):
            past += [PastAttempt.of(folder.load(attempt))] if attempt < record.attempt else []
    view = NodeView(
        host,
        attempt=record.attempt,
        record=record,
        damage=damage,
        alive=alive,
        strays=not alive and not confirmed and not record.scheduled and bool(processes.tagged(folder.root)),
        stopped=os.path.exists(folder.stop_marker(record.launch.origin)),
        history=tuple(past),
    )
    if record.scheduled:
        from .._slurm.manage import seen_by_slurm  # noqa: PLC0415 - only a Slurm job pays for compiling it

        return seen_by_slurm(view, record, folder)
    return view


@dataclass(frozen=True)
class Look(Operation[NodeView]):
    target: Target

    def perform(self) -> NodeView:
        return view_of(self.target.folder, self.target.host)


@dataclass(frozen=True)
class Listing:
    jobs: Dict[str, NodeView]


@dataclass(frozen=True)
class ListJobs(Operation[Listing]):
    """The jobs that run and the newest of the others."""

    host: str
    state_dir: str
    limit: int

    def perform(self) -> Listing:
        root = jobs_dir(self.state_dir)
        jobs: dict[str, NodeView] = {}
        for name in os.listdir(root) if os.path.isdir(root) else ():
            view = view_of(Target(name, self.host, self.state_dir).folder, self.host, history=False)
            if view.record:
                jobs[name] = view
            ended = {key: each.record.created_at for key, each in jobs.items() if each.record and not each.alive}
            if len(ended) > self.limit:
                del jobs[min(ended, key=ended.__getitem__)]
        return Listing(jobs)
