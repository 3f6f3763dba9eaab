"""What a node knows about a job, and about all its jobs."""

from __future__ import annotations

import contextlib
import itertools
import os
from dataclasses import dataclass, replace
from typing import Dict, Tuple

from .._backends.registry import view_of
from .._job.folder import JobFolder, jobs_dir
from .._job.model import Refusal
from .._job.notices import Notice
from .._job.record import NodeView
from .._node import claims, progress, reservations, snapshot
from .._node.storage import has_files, shown
from .base import Operation, Target

_MOST_WRITTEN = 20


def with_progress(view: NodeView) -> NodeView:
    runs = {run: replace(each, progress=progress.of(each.record)) for run, each in view.runs.items()}
    return replace(view, progress=progress.of(view.record) if view.record else None, runs=runs)


def with_written(view: NodeView, folder: JobFolder) -> NodeView:
    """It enters no folder that the job has made, so it takes no longer for a million checkpoints."""
    if not (view.record and view.record.settings.source) or view.record.waiting:
        return view
    with contextlib.suppress(OSError):
        paths = {name: f"{folder.source}/{name}" for name in snapshot.written(folder.source, is_quick=True).own}
        folders = {name for name, path in paths.items() if os.path.isdir(path)}
        names = (name + "/" * (name in folders) for name in paths if name not in folders or has_files(paths[name]))
        return replace(view, written=tuple(map(shown, itertools.islice(names, _MOST_WRITTEN))))
    return view


@dataclass(frozen=True)
class Look(Operation[NodeView]):
    target: Target

    lasts = 0

    def perform(self) -> NodeView:
        folder = self.target.folder
        return with_written(with_progress(view_of(folder, self.target.host)), folder)


@dataclass(frozen=True)
class Listing:
    jobs: Dict[str, NodeView]
    notices: Tuple[Notice, ...] = ()
    """Of every job that holds or waits for GPUs here, and of other accounts' jobs without any."""


@dataclass(frozen=True)
class ListJobs(Operation[Listing]):
    """The jobs that run and the newest of the others."""

    host: str
    state_dir: str
    limit: int

    lasts = 0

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
            if view.stands_by or ((view.record or view.damage) and not _is_elsewhere(view)):
                jobs[name] = view
            ended = {key: each.record.created_at for key, each in jobs.items() if each.record and not each.is_kept}
            if len(ended) > self.limit:
                del jobs[min(ended, key=ended.__getitem__)]
        posted = [each for each in reservations.read() if each.holds or each.wants or each.uid != os.getuid()]
        return Listing(
            {name: replace(with_progress(replace(view, runs={})), runs=view.runs) for name, view in jobs.items()},
            tuple(posted),
        )


def _is_elsewhere(view: NodeView) -> bool:
    """The job has waited here, and started on other nodes. Those list it for as long as it is among their newest."""
    placement = view.record and view.record.waiting and view.record.waiting.placement
    return bool(placement and placement.is_over and not placement.outcome)
