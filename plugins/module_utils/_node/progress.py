"""How far a job has come, from the end of its logs."""

from __future__ import annotations

import contextlib
import os
import time

from .._job.record import Progress, Record
from . import curve, metrics

_LAST_BYTES = 128 << 10


def of(record: Record) -> Progress | None:
    """Most programs print on their first rank, and Megatron on its last."""
    nodes = [node for node in record.logged_nodes if node.log and node.ranks]
    logs = [f"{os.path.dirname(node.log or '')}/rank-{rank}.log" for node in nodes for rank in node.ranks]
    if not logs:
        return None
    ends = map(_read_end, dict.fromkeys((logs[0], logs[-1])))
    found = next((each for each in ends if each.values or each.evaluations), curve.Curves())
    last = found.values[-1] if found.values else curve.Point(0)
    broken = {"loss": any(point.broken for point in found.values), "grad_norm": bool(found.broken_gradients)}
    broken["eval_loss"] = any(point.broken for point in found.evaluations[-1:])
    return Progress(
        step=None if last.step is None else int(last.step),
        loss=_last_of(found.values),
        eval_loss=_last_of(found.evaluations),
        non_finite=tuple(name for name in broken if broken[name]),
        silent_for=_age([node.log or "" for node in nodes]) if record.state.active else None,
    )


def _last_of(points: tuple[curve.Point, ...]) -> float | None:
    return points[-1].last if points and points[-1].count and not points[-1].broken else None


def _read_end(path: str) -> curve.Curves:
    with contextlib.suppress(OSError), open(path, "rb") as log:
        log.seek(max(log.seek(0, os.SEEK_END) - _LAST_BYTES, 0))
        return curve.trace(log, _LAST_BYTES, metrics.LOSS, _LAST_BYTES)
    return curve.Curves()


def _age(logs: list[str]) -> float | None:
    """By the clock of the machine that keeps the files, which may be a file server."""
    folder, now = os.path.dirname(logs[0]), time.time()
    with contextlib.suppress(OSError):
        os.utime(folder)
        now = os.path.getmtime(folder)
    with contextlib.suppress(OSError):
        return round(max(now - max(map(os.path.getmtime, logs)), 0), 1)
    return None
