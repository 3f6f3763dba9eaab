"""What a node knows about a job, and about all its jobs."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Dict

from .._job.folder import JobFolder, jobs_dir
from .._job.model import Refusal
from .._job.record import NodeView
from .._node import claims, progress
from .._node.records import recorded_view
from .base import Operation, Target


def view_of(folder: JobFolder, host: str, *, history: bool = True) -> NodeView:
    view = recorded_view(folder, host, history=history)
    if view.record and view.record.scheduled:
        from .._slurm.manage import seen_by_slurm  # noqa: PLC0415 - only a Slurm job pays for compiling it

        return seen_by_slurm(view, folder)
    return view


def _with_progress(view: NodeView) -> NodeView:
    return replace(view, progress=progress.of(view.record) if view.record else None)


@dataclass(frozen=True)
class Look(Operation[NodeView]):
    target: Target

    def perform(self) -> NodeView:
        return _with_progress(view_of(self.target.folder, self.target.host))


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
        running = {record.settings.name for record in claims.held().values()}
        for name in running.union(os.listdir(root) if os.path.isdir(root) else ()):
            folder = Target(name, self.host, self.state_dir).folder
            try:
                if name not in running:
                    os.stat(folder.root)
                view = view_of(folder, self.host, history=False)
            except (FileNotFoundError, NotADirectoryError):  # another host's job in a shared home, or no job at all
                continue
            except (OSError, Refusal) as error:
                view = NodeView(self.host, damage=f"the job {name} cannot be read: {error}")
            if view.record or view.damage:
                jobs[name] = view
            ended = {key: each.record.created_at for key, each in jobs.items() if each.record and not each.alive}
            if len(ended) > self.limit:
                del jobs[min(ended, key=ended.__getitem__)]
        return Listing({name: _with_progress(view) for name, view in jobs.items()})
