"""The end of a node's log, and the list of its log files."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from .._backends.base import Backend
from .._backends.registry import backend_for, view_of
from .._job import sweep
from .._job.record import NodeView, Record
from .._node.tail import LogQuery, Tail, last_lines
from .base import Operation, Target
from .follow import first_shown, heading_of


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
        tail = self._with_crash(tail, backend, view.record) if view.record and not view.record.settings.runs else tail
        is_narrowed = query.nodes or query.attempt or query.rank is not None
        if not tail.path and view.alive and view.record and view.record.is_whole and not is_narrowed:
            return replace(tail, path=folder.name, lines=("Nothing has run yet.",))
        return tail

    def _with_crash(self, tail: Tail, backend: Backend, record: Record) -> Tail:
        attempt, query = first_shown(backend, record, self.query), self.query
        if attempt in (record.attempt, tail.attempt):
            return tail
        files = [file for file in backend.followed(record, query, [attempt], is_run=False) if file.attempt]
        lines: list[str] = []
        for file in (file for file in files if os.path.exists(file.path)):
            lines += [
                f"--- attempt {attempt}: {file.path} ---",
                *last_lines(file.path, query.lines, timed=query.timed)[0],
            ]
        if not lines:
            return tail
        lines += [heading_of(backend.folder, record.attempt), *tail.lines]
        return replace(tail, attempt=record.attempt, path=tail.path or files[0].path, lines=tuple(lines))

    def _of_runs(self, view: NodeView) -> Tail:
        tails = []
        for record in (view.runs[run].record for run in sorted(view.runs, key=sweep.natural)):
            backend = backend_for(record, self.target.folder.sibling(record.settings.name), view.host)
            tails.append(backend.tail(NodeView(view.host, attempt=record.attempt), self.query, is_run=True))
        lines = tuple(line for tail in tails for line in tail.lines)
        files = tuple(file for tail in tails for file in tail.files)
        return Tail(view, view.attempt, self.target.name if lines else "", lines, files)
