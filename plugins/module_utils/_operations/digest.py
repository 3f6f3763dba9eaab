"""What a node adds to a job's report. The logs stay where they are, and the reply has a bounded size."""

from __future__ import annotations

import contextlib
import json
import os
import re
import time
import zlib
from dataclasses import dataclass, field, replace
from typing import Iterator, Optional, Sequence, Tuple

from .._backends.registry import view_of
from .._job.codec import FormatError, decode, encode
from .._job.folder import GPU_SAMPLES, JobFolder, write_durably
from .._job.health import GpuSamples, Spell
from .._job.model import NodeStatus, State
from .._job.record import NodeView, PastAttempt, Record
from .._node import curve
from .._node.asking import text_of
from .._node.tail import last_lines
from .base import Operation, Target

MOST_ATTEMPTS = 200
MOST_ENDINGS = 10
_MOST_NODES = 32
_POINTS = 800
_LINES, _LONGEST_LINE = 40, 400
_LONGEST_SCRIPT = 16 << 10
_RANK_LOG = re.compile(r"rank-([0-9]+)\.log")


@dataclass(frozen=True)
class Ending:
    host: str
    path: str
    lines: Tuple[str, ...]
    trial: Optional[int] = None


@dataclass(frozen=True)
class NodeAttempt:
    """One attempt on one node."""

    past: PastAttempt
    node: NodeStatus
    part: str
    """The run of a sweep that it belongs to, if any."""
    launch: str
    created_at: float
    last_seen: float
    """Its end, or else the last sign of life."""
    settings: str = ""
    """Equal for attempts with the same settings on this node."""
    rank: Optional[int] = None
    """Whose log the curves come from."""
    curves: curve.Curves = field(default_factory=curve.Curves)
    ending: Optional[Ending] = None
    spells: Tuple[Spell, ...] = ()
    gpus: Optional[GpuSamples] = None
    """Only the latest attempt has the series, and the others their events."""
    lost_at: Optional[float] = None
    """When this node last heard from the one whose loss has ended the attempt."""


@dataclass(frozen=True)
class Digested:
    runs: Tuple[NodeAttempt, ...] = ()
    left_out: bool = False
    """There were more attempts."""
    failed_trials: Tuple[Ending, ...] = ()
    batch_script: str = ""

    def shifted(self, seconds: float) -> Digested:
        """On another clock, so that the times of several nodes can be compared."""

        def shift(run: NodeAttempt) -> NodeAttempt:
            started, ended = (moment and moment + seconds for moment in (run.past.started_at, run.past.ended_at))
            past = replace(run.past, started_at=started, ended_at=ended)
            run = replace(run, lost_at=run.lost_at and run.lost_at + seconds)
            return replace(run, past=past, created_at=run.created_at + seconds, last_seen=run.last_seen + seconds)

        return replace(self, runs=tuple(map(shift, self.runs)))


@dataclass(frozen=True)
class Reply:
    view: NodeView
    digested: Digested


@dataclass(frozen=True)
class Digest(Operation[Reply]):
    target: Target
    pattern: str

    def perform(self) -> Reply:
        view = view_of(self.target.folder, self.target.host)
        keys = view.record.extra if view.record else {}
        parts = {run: self.target.folder.sibling(each.record.settings.name) for run, each in view.runs.items()}
        parts = parts or {"": self.target.folder}
        most = max(MOST_ATTEMPTS // len(parts), 1)
        attempts: list[list[NodeAttempt]] = []
        for part, folder in parts.items():
            attempts += _attempts(folder, view_of(folder, view.host, history=False) if part else view, part, most)
        attempts.sort(key=lambda runs: runs[0].past.attempt)
        left_out = any(len(folder.attempts()) > most for folder in parts.values())
        trials = [(number, trial["log"]) for number, trial in enumerate(keys.get("trials", ()), 1) if _failed(trial)]
        endings = tuple(replace(_ending(view.host, log), trial=number) for number, log in trials[:MOST_ENDINGS])
        script = text_of(keys.get("slurm", {}).get("script", ""), _LONGEST_SCRIPT)
        digested = Digested(self._read(attempts), left_out, endings, script)
        return Reply(replace(view, clock=time.time()), digested)

    def _read(self, attempts: Sequence[list[NodeAttempt]]) -> tuple[NodeAttempt, ...]:
        """The points are shared out by the logs' sizes, and the endings go to the latest failures."""
        sizes = [_size(runs[0].node.log) for runs in attempts]
        failures = [runs for runs in attempts if runs[0].past.cause or runs[0].past.state is State.LOST]
        for runs, size in zip(attempts, sizes):
            for index, run in enumerate(runs):
                runs[index] = self._with_points(run, 8 + _POINTS * size // max(sum(sizes), 1))
                if runs[index].curves.values:
                    break
        for runs in (*failures[-MOST_ENDINGS:], *attempts[-1:]):
            cause = runs[0].past.cause
            index = next((at for at, each in enumerate(runs) if cause and each.node.host == cause.host), 0)
            runs[index] = _with_ending(runs[index])
        return tuple(_with_gpus(run, series=runs is attempts[-1]) for runs in attempts for run in runs)

    def _with_points(self, run: NodeAttempt, most: int) -> NodeAttempt:
        """From the lowest rank that prints any: the lines of several ranks would make one zigzag."""
        for rank, path in (_rank_logs(run.node) or {None: run.node.log or ""}).items():
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as log:
                curves = curve.trace(log, _size(path), self.pattern, most)
                if curves.values:
                    return replace(run, rank=rank, curves=curves)
        return run


def _attempts(folder: JobFolder, view: NodeView, part: str, most: int) -> Iterator[list[NodeAttempt]]:
    for attempt in folder.attempts()[-most:]:
        with contextlib.suppress(FormatError, OSError):
            record = view.record if view.record and attempt == view.attempt else folder.load(attempt)
            alive = view.alive and attempt == view.attempt
            yield [_run_of(record, node, part, alive=alive) for node in _nodes(record)]


def _nodes(record: Record) -> list[NodeStatus]:
    """Of many, the last is among those kept, since some programs log there."""
    nodes, cause = record.logged_nodes or (record.node,), record.outcome and record.outcome.cause
    kept = {nodes[-1].host, cause.host if cause else None}
    return [node for index, node in enumerate(nodes) if index < _MOST_NODES or node.host in kept]


def _run_of(record: Record, node: NodeStatus, part: str, *, alive: bool) -> NodeAttempt:
    past = PastAttempt.of(record)
    if record.outcome is None and alive:
        past = replace(past, state=record.state)
    elif node.state.active:
        node = replace(node, state=State.STOPPED if past.state is State.STOPPED else State.LOST)
    last_seen = record.ended_at or (time.time() if alive else record.started_at or record.created_at)
    if record.ended_at is None:
        with contextlib.suppress(OSError):
            last_seen = max(last_seen, os.path.getmtime(node.log or ""))
    settings = f"{zlib.crc32(json.dumps(encode(replace(record.settings, left_out={})), sort_keys=True).encode()):x}"
    run = NodeAttempt(past, replace(node, ranks=()), part, record.launch.id, record.created_at, last_seen, settings)
    run = replace(run, lost_at=record.lost_at)
    return replace(run, spells=record.watched.spells) if record.watched and node.node_rank == 0 else run


def _with_gpus(run: NodeAttempt, *, series: bool) -> NodeAttempt:
    path = f"{os.path.dirname(run.node.log or '')}/{GPU_SAMPLES}"
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        samples = decode(GpuSamples, json.load(file))
        return replace(run, gpus=samples if series else replace(samples, series=()))
    return run


def _with_ending(run: NodeAttempt) -> NodeAttempt:
    cause, node = run.past.cause, run.node
    own = _rank_logs(node).get(cause.rank) if cause and cause.host == node.host else None
    path = own if _size(own) else node.log
    return replace(run, ending=_ending(node.host, path)) if path else run


def _ending(host: str, path: str) -> Ending:
    half = _LONGEST_LINE // 2
    lines = last_lines(path, _LINES)[0]
    return Ending(host, path, tuple(f"{x[:half]} ... {x[-half:]}" if len(x) > _LONGEST_LINE else x for x in lines))


def _failed(trial: dict[str, object]) -> bool:
    return trial["state"] == State.FAILED.value and bool(trial["log"])


def _rank_logs(node: NodeStatus) -> dict[int | None, str]:
    directory = os.path.dirname(node.log or "")
    matches = map(_RANK_LOG.fullmatch, os.listdir(directory) if os.path.isdir(directory) else ())
    found = sorted((int(match.group(1)), f"{directory}/{match.group()}") for match in matches if match)
    return dict(found)


def _size(path: str | None) -> int:
    try:
        return os.path.getsize(path or "")
    except OSError:
        return 0


@dataclass(frozen=True)
class SaveReport(Operation[bool]):
    path: str
    page: str

    def perform(self) -> bool:
        write_durably(self.path, self.page.encode())
        return True
