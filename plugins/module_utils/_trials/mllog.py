"""MLPerf's log events: the mark `:::MLLOG` and one JSON object, after any prefix."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass

_MARK = ":::MLLOG "
_LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class Event:
    key: str
    time_ms: float
    status: str = ""


def parse(line: str) -> Event | None:
    _prefix, mark, text = line.rpartition(_MARK)
    try:
        data = json.JSONDecoder().raw_decode(text.lstrip())[0] if mark else {}
        metadata = data.get("metadata")
        status = metadata.get("status", "") if isinstance(metadata, dict) else ""
        event = Event(str(data["key"]), float(data["time_ms"]), str(status))
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return None
    return event if math.isfinite(event.time_ms) else None


def cache_clear(seconds: float) -> str:
    event = {"namespace": "", "time_ms": int(seconds * 1000), "event_type": "POINT_IN_TIME", "key": "cache_clear"}
    return _MARK + json.dumps({**event, "value": True, "metadata": {"file": "muster.train", "lineno": 0}})


class Run:
    """The timed part of a log that arrives in pieces. As in `mlperf-logging`, the first stop after a start ends it."""

    def __init__(self) -> None:
        self._unfinished = b""
        self._start: Event | None = None
        self._stop: Event | None = None

    def feed(self, data: bytes) -> None:
        *lines, rest = (self._unfinished + data).split(b"\n")
        self._unfinished = rest[-_LONGEST_LINE:]
        for line in lines:
            event = parse(line.decode(errors="replace")) if b"run_st" in line and not self._stop else None
            if event and event.key == "run_start":
                self._start = event
            elif event and event.key == "run_stop" and self._start:
                self._stop = event

    @property
    def seconds(self) -> float | None:
        return (self._stop.time_ms - self._start.time_ms) / 1000 if self._start and self._stop else None

    @property
    def fault(self) -> str:
        """Empty also for a program that logs no run at all."""
        if self._start and not self._stop:
            return "it logged no run_stop"
        if self._stop and self._stop.status not in ("", "success"):
            return f"its run_stop has the status {self._stop.status[:40]}"
        return "its run_stop is earlier than its run_start" if (self.seconds or 0) < 0 else ""
