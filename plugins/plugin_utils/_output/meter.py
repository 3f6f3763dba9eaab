"""How far a transfer has come, and how fast it goes."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable

from .text import duration

_RATE_SECONDS = 5
_LEAST_BYTES = 1_000_000


class Meter:
    def __init__(self, what: str, tell: Callable[[str], object], total: int = 0) -> None:
        """`tell` hears a line for each step. With no `total`, that is not known."""
        self._what, self._tell, self.total, self.done = what, tell, total, 0
        self._moved = 0
        self._marks = deque([(time.monotonic(), 0)])

    def skip(self, size: int) -> None:
        """Bytes that need no transfer, and say nothing about the rate."""
        self.done += size

    def advance(self, size: int) -> None:
        now = time.monotonic()
        self.done, self._moved = self.done + size, self._moved + size
        while len(self._marks) > 1 and self._marks[1][0] < now - _RATE_SECONDS:
            self._marks.popleft()
        since, moved = self._marks[0]
        if now - self._marks[-1][0] > 0.1:
            self._marks.append((now, self._moved))
        if max(self.total, self.done) >= _LEAST_BYTES:
            rate = (self._moved - moved) / max(now - since, 1e-3)
            whole = f"/{self.total / 1e6:.1f}" if self.total else ""
            left = f", {duration((self.total - self.done) / rate)} left" if self.total > self.done and rate else ""
            self._tell(f"{self._what}: {self.done / 1e6:.1f}{whole} MB, {rate / 1e6:.1f} MB/s{left}")
