"""After a heal, the members tell the master about the earlier attempts, in which it may have had no part."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from ..._job.codec import decode, encode
from ..._job.folder import JobFolder
from ..._job.goodput import carried_on
from ..._job.model import Launch
from ..._job.record import Earlier
from ..._node.records import latest


class Handover:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._is_due = bool(launch.heals or launch.self_heals)
        self.earlier = Earlier(is_whole=not self._is_due)

    def read(self, folder: JobFolder) -> None:
        """What this node knows itself. It must come before the launch's first record."""
        record = latest(folder)[0] if self._is_due else None
        if record and record.launch.origin == self._launch.origin and not record.waiting:
            self._consider(carried_on(record))

    def message(self) -> dict[str, Any]:
        return {"earlier": encode(self.earlier), "time": time.time()} if self._is_due else {}

    def hear(self, message: dict[str, Any]) -> None:
        if "earlier" in message:
            told = decode(Earlier, message["earlier"])
            self._consider(replace(told, began_at=told.began_at and told.began_at + time.time() - message["time"]))

    def _consider(self, told: Earlier) -> None:
        # A master that was cut off may have begun an attempt that has the number of this launch's first.
        attempts = tuple(past for past in told.attempts if past.attempt < self._launch.first_attempt)
        has_gap = not attempts or attempts[-1].heals < self._launch.heals - 1
        told = replace(told, attempts=attempts, is_whole=told.is_whole and not has_gap)
        self.earlier = max(self.earlier, told, key=_knowledge)


def _knowledge(earlier: Earlier) -> tuple[float, ...]:
    return next(
        ((past.heals, earlier.is_whole, past.attempt, *past.authority) for past in reversed(earlier.attempts)), ()
    )
