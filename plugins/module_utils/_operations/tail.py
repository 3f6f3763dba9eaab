"""The end of a node's log, and the list of its log files."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._backends.registry import backend_for, view_of
from .._job import sweep
from .._job.record import NodeView
from .._node.tail import LogQuery, Tail
from .base import Operation, Target


@dataclass(frozen=True)
class ReadLogs(Operation[Tail]):
    target: Target
    query: LogQuery

    lasts = 60

    def perform(self) -> Tail:
        folder, host, query = self.target.folder, self.target.host, self.query
        view = view_of(folder, host)
        backend = backend_for(view.record, folder, host)
        tail = (
            self._of_runs(view)
            if view.record and view.record.settings.runs
            else backend.tail(view, query, is_run=False)
        )
        is_narrowed = query.nodes or query.attempt or query.rank is not None
        if not tail.path and view.alive and view.record and view.record.is_whole and not is_narrowed:
            return replace(tail, path=folder.name, lines=("Nothing has run yet.",))
        return tail

    def _of_runs(self, view: NodeView) -> Tail:
        tails = []
        for record in (view.runs[run].record for run in sorted(view.runs, key=sweep.natural)):
            backend = backend_for(record, self.target.folder.sibling(record.settings.name), view.host)
            tails.append(backend.tail(NodeView(view.host, attempt=record.attempt), self.query, is_run=True))
        lines = tuple(line for tail in tails for line in tail.lines)
        files = tuple(file for tail in tails for file in tail.files)
        return Tail(view, view.attempt, self.target.name if lines else "", lines, files)
