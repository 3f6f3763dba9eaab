"""Jobs that Slurm runs. The login node has their records, and reads all nodes' logs from the shared filesystem."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import time
from typing import TYPE_CHECKING, Iterator, Sequence

from ..._job.folder import JobFolder, host_folder_name, prune
from ..._job.model import State
from ..._job.record import NodeView, Placement, Record
from ..._node import journal
from ..._node.processes import uptime
from ..._node.tail import LogFile, LogQuery, Tail, last_lines
from ..base import Backend, WaitGoal
from .login import LOGIN
from .stop import stop
from .view import runs_of, seen_by_slurm, submission_in, view_of

if TYPE_CHECKING:
    from ..._inside.wire import Wire

_ASK_EVERY = 30
_PLACE = re.compile(r"([^/]+)/attempt-([0-9]+)/([^/]+)$")


class SlurmBackend(Backend):
    pauses = (0.25, 2)

    def view(self, recorded: NodeView, record: Record) -> NodeView:
        return seen_by_slurm(recorded, self.folder)

    def runs(self, record: Record) -> dict[str, JobFolder]:
        return runs_of(self.folder) if record.settings.runs else {}

    def poll(self, wait: WaitGoal, *, is_last: bool) -> tuple[NodeView, bool]:
        """The records are read each time. Slurm is asked seldom, unless they say that the job has just ended."""
        LOGIN.leave_alone()
        seen = view_of(self.folder, self.host)
        ended_for = time.time() - (seen.record.ended_at or 0) if seen.record and not seen.alive else float("inf")
        if not is_last and wait.asked_at and uptime() - wait.asked_at < min(1 + max(ended_for, 0) / 3, _ASK_EVERY):
            return seen, False
        LOGIN.look_again()
        seen = view_of(self.folder, self.host, history=True)
        wait.asked_at, record = uptime(), seen.record
        return seen, record is None or not seen.alive or (wait.until_started and record.state is State.RUNNING)

    def stop(self, record: Record) -> str:
        with self.folder.locked():
            stop(self.parts(record), self.host, locked=self.folder)
        return ""

    def tail(self, view: NodeView, query: LogQuery, *, is_run: bool) -> Tail:
        """Of a run, only the first node is shown, unless a node or a rank is asked for."""
        files = [file for file in self._node_logs(query) if query.attempt in (None, file.attempt)]
        attempt = query.attempt or max((file.attempt for file in files), default=view.attempt)
        shown = [file for file in files if file.attempt == attempt and os.path.basename(file.path) == query.file_name]
        own = [file for file in self._slurm_log(query, attempt) if os.path.exists(file.path)]
        lines: list[str] = []
        for file in own + (shown[:1] if is_run and not query.nodes else shown):
            heading = f"--- {file.job}, {f'{file.host}, attempt {attempt}' if file.host else 'Slurm'}: {file.path} ---"
            lines += [heading, *last_lines(file.path, query.lines, timed=query.timed and bool(file.host))[0]]
        return Tail(view, attempt, self.folder.name if lines else "", tuple(lines), (*own, *files))

    def followed(self, record: Record, query: LogQuery, attempts: Sequence[int], *, is_run: bool) -> Iterator[LogFile]:
        yield from self._slurm_log(query, 0)
        for file in sorted(self._node_logs(query), key=lambda each: each.attempt):
            if file.attempt in attempts and os.path.basename(file.path) == query.file_name:
                yield file

    def _slurm_log(self, query: LogQuery, attempt: int) -> Iterator[LogFile]:
        if query.rank is None and not query.nodes:
            yield LogFile(attempt, submission_in(self.folder).slurm_log, job=self.folder.name)

    def _node_logs(self, query: LogQuery) -> Iterator[LogFile]:
        root, nodes = submission_in(self.folder).node_folder("").log_root, set(map(host_folder_name, query.nodes))
        for path in sorted(glob.glob(f"{glob.escape(root)}*/attempt-*/*")):
            place = _PLACE.search(path)
            if place and query.includes(place[3]) and (not nodes or place[1] in nodes):
                yield LogFile(int(place[2]), path, job=self.folder.name, host=place[1])

    def visit(self, view: NodeView, record: Record, node: str, wire: Wire) -> None:
        from .overlap import enter  # noqa: PLC0415 - only a visit pays for it

        enter(submission_in(self.folder), view, record, node, wire)

    def clean(self, record: Record | None) -> None:
        if record is None or record.settings.runs:
            return
        parent, run = self.folder.sibling(record.settings.sweep), record.settings.run
        if run and os.path.isdir(parent.root):  # a cleaned run's attempts begin at 1 again, so the journal counts
            attempt = journal.placements(parent).get(run, Placement(run, 0)).attempt + 1
            journal.append(parent, [Placement.cleaned(record, attempt)])
        submission = submission_in(self.folder)
        shutil.rmtree(submission.node_folder("").log_root, ignore_errors=True)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(submission.slurm_log)
        prune(submission.folder.log_root)
