"""Jobs that our own keepers run, on hosts that the controller reaches itself. Each host has its own records."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
from dataclasses import replace
from typing import TYPE_CHECKING, Iterator, Sequence

from .._job import notices, sweep
from .._job.folder import JobFolder, host_folder_name, prune
from .._job.model import Outcome, State
from .._job.record import NodeView, Placement, Record, StandbyRecord, Standing
from .._keeper.remains import clear_remains
from .._node import journal, processes, reservations, standby_file
from .._node.records import STOPPED_A_RUN, end, is_kept, latest, record_stop, recorded_view, runs_in, stop_runs
from .._node.tail import LogFile, LogQuery, Tail, last_lines, logs_of
from .base import Backend, WaitGoal

if TYPE_CHECKING:
    from .._inside.wire import Wire


class SshBackend(Backend):
    pauses = (0.04, 0.5)

    def view(self, recorded: NodeView, record: Record) -> NodeView:
        return replace(recorded, standing=_standing(record)) if recorded.is_queued else recorded

    def runs(self, record: Record) -> dict[str, JobFolder]:
        return runs_in(self.folder, record)

    def poll(self, wait: WaitGoal, *, is_last: bool) -> tuple[NodeView, bool]:
        standby, record = standby_file.read(self.folder), latest(self.folder)[0]
        over = record is None or self._is_over(wait, record)
        if over and record and record.waiting:  # an agent that waits ends just after it has started the keeper
            over = latest(self.folder)[0] == record
        over = over and not (standby and standby.alive and self._awaits_heal(wait, standby, record))
        return NodeView(self.host, record=record), over

    def end_round(self, wait: WaitGoal, polled: NodeView, *, over: bool) -> tuple[NodeView, bool]:
        view = recorded_view(self.folder, self.host)
        over = over and not (view.runs and view.alive and not wait.until_started)
        if view.record and not view.alive and not (view.record.outcome or view.record.waiting):
            with self.folder.locked():
                clear_remains(self.folder)
            view = recorded_view(self.folder, self.host)
        return self.view(view, view.record) if view.record else view, over

    def _is_over(self, wait: WaitGoal, record: Record) -> bool:
        if wait.only_master and record.launch.master.host != self.host and not record.waiting:
            return True
        if wait.until_started or not record.settings.runs or is_kept(record):
            return not is_kept(record) or (wait.until_started and record.is_under_way)
        return not any(self._runs_alive(record))

    def _awaits_heal(self, wait: WaitGoal, standby: StandbyRecord, record: Record | None) -> bool:
        """Whether the node's standby keeps the wait open, though its keeper does not."""
        launch = standby.launch
        if wait.until_started:
            is_running = record and record.launch.id == launch.id and record.is_under_way and is_kept(record)
            return self.host in launch.hosts and not is_running
        return not wait.only_master or launch.master.host == self.host

    def _runs_alive(self, record: Record) -> Iterator[bool]:
        """A sweep's runs may outlast its agent. The latest runs come first, as the likeliest to go on."""
        for entry in reversed(list(journal.placements(self.folder).values())):
            if self.host in entry.hosts:
                own = latest(self.folder.sibling(sweep.name_of(record.settings.name, entry.run)))[0]
                yield own is not None and is_kept(own)

    def stop(self, record: Record) -> str:
        folder, unrecorded = self.folder, ""
        _call_off_start(folder, record)
        try:
            with folder.locked():
                record = latest(folder)[0] or record
                record_stop(folder, record)
                _leave_sweep(folder, record)
        except OSError as error:
            unrecorded = f"the ranks have ended, but the stop cannot be recorded in {folder.root} ({error.strerror})"
        if not (record.waiting and record.settings.sweep):  # that agent goes on with the other runs
            end(record, signal.SIGUSR1)
        stop_runs(self.runs(record).values())
        standby_file.end(folder, signal.SIGUSR1)
        with contextlib.suppress(OSError), folder.locked():
            clear_remains(folder)
        return unrecorded

    def tail(self, view: NodeView, query: LogQuery, *, is_run: bool) -> Tail:
        attempt, job = query.attempt or view.attempt, self.folder.name if is_run else ""
        path = f"{logs_of(self.folder, attempt).log_dir(attempt)}/{query.file_name}"
        attempts = [each for each in self.folder.attempts() if query.attempt in (None, each)]
        files = tuple(replace(file, job=job) for each in attempts for file in self._log_files(query, each))
        if not os.path.exists(path):
            return Tail(view, files=files)
        heading = [f"--- {job}, attempt {attempt}: {path} ---"] if is_run else []
        return Tail(view, attempt, path, (*heading, *last_lines(path, query.lines, timed=query.timed)[0]), files)

    def _log_files(self, query: LogQuery, attempt: int) -> list[LogFile]:
        folder = logs_of(self.folder, attempt)
        directory = folder.log_dir(attempt)
        names = sorted(os.listdir(directory)) if os.path.isdir(directory) else []
        files = [LogFile(attempt, f"{directory}/{name}") for name in names if query.includes(name)]
        return files + (_trial_logs(folder, attempt) if query.rank is None else [])

    def followed(self, record: Record, query: LogQuery, attempts: Sequence[int], *, is_run: bool) -> Iterator[LogFile]:
        job = self.folder.name if is_run else ""
        for attempt in attempts:
            is_of_launch = attempt >= record.launch.first_attempt and not is_run
            folder = self.folder.with_logs_of(record) if is_of_launch else logs_of(self.folder, attempt)
            yield LogFile(attempt, f"{folder.log_dir(attempt)}/{query.file_name}", job=job)

    def visit(self, view: NodeView, record: Record, node: str, wire: Wire) -> None:
        from .._inside.visits import serve  # noqa: PLC0415 - only a visit pays for it

        serve(wire, self.folder, None if view.is_running else record)

    def clean(self, record: Record | None) -> None:
        parent = journal.sweep_of(self.folder)
        if parent and record and record.settings.sweep:
            journal.append(parent[0], [Placement.cleaned(record, record.attempt)])
        clear_remains(self.folder)
        for attempt in self.folder.attempts():
            logs = logs_of(self.folder, attempt)
            shutil.rmtree(logs.log_dir(attempt), ignore_errors=True)
            prune(logs.log_root)


def _standing(record: Record) -> Standing | None:
    """A run stands where its sweep does."""
    posted, launch = reservations.read(), record.launch.id
    tag = notices.tag_of(launch[: -len(record.settings.run) - 1] if record.settings.run else launch)
    own = next((each for each in posted if each.tag == tag and each.wants), None)
    if own is None:
        return None
    holders = tuple(map(str, notices.holders(posted, own.wants)))
    ahead = [each for each in notices.ahead_of(own, posted, own.wants) if each.ticket != notices.FRONT]
    return Standing(len(ahead) + 1, holders, record.waiting.obstacles if record.waiting else ())


def _call_off_start(folder: JobFolder, record: Record) -> None:
    """An agent's start holds the folder's lock, also through `job_setup`. So the agent hears of the stop first."""
    with contextlib.suppress(OSError):
        record_stop(folder, record)
    parent = journal.sweep_of(folder) if record.settings.sweep else None
    queued = parent[1] if parent else record
    if queued.waiting and is_kept(queued):
        processes.send([queued.keeper], STOPPED_A_RUN if parent else signal.SIGUSR1)


def _leave_sweep(folder: JobFolder, record: Record) -> None:
    parent = journal.sweep_of(folder) if record.waiting and record.keeper else None
    if parent:
        whole, queued, run = parent
        journal.append(whole, [Placement(run, record.attempt, is_over=True, outcome=Outcome(State.STOPPED))])
        processes.send([queued.keeper] if is_kept(queued) else [], STOPPED_A_RUN)


def _trial_logs(folder: JobFolder, attempt: int) -> list[LogFile]:
    """Laid out as `mlperf-logging` reads a submission."""
    try:
        with open(folder.results(attempt), "rb") as file:
            series = json.load(file)
        place = f"results/{host_folder_name(series['system'])}/{host_folder_name(series['benchmark'])}"
        logs = [trial["log"] or "" for trial in series["trials"]]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    return [LogFile(attempt, log, f"{place}/result_{n}.txt") for n, log in enumerate(logs, 1) if os.path.isfile(log)]
