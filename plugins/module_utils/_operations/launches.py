"""Reading what an earlier launch ran."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass
from typing import Dict, Optional, Tuple

from .._job.source import Listing, content_of
from .._node import launches
from .._node.launches import LaunchRecord
from .._node.records import latest
from .base import Operation, Target
from .source import Archive

_LONGEST_TEXT = 256 << 10


@dataclass(frozen=True)
class Recalled:
    numbers: Tuple[int, ...] = ()
    """Of all the job's launches that the node knows."""
    record: Optional[LaunchRecord] = None
    age: float = 0
    """In seconds, so that the clocks of two nodes need not agree."""
    sweep: str = ""
    """Set for a run, whose launch is that of its sweep."""


@dataclass(frozen=True)
class Recall(Operation[Recalled]):
    target: Target
    number: Optional[int] = None
    """None for the last."""

    def perform(self) -> Recalled:
        folder, number = self.target.folder, self.number
        if (own := latest(folder)[0]) and own.settings.sweep:
            return Recalled((own.launch.number,), sweep=own.settings.sweep)
        with launches.settled(folder):
            numbers = launches.numbers(folder)
            record = launches.read(folder, max(numbers, default=0) if number is None else number)
        return Recalled(tuple(numbers), record, time.time() - record.at if record else 0)


@dataclass(frozen=True)
class ListShipped(Operation[Listing]):
    target: Target
    digest: str

    def perform(self) -> Listing:
        return launches.listing(self.target.folder, self.digest)


@dataclass(frozen=True)
class PackShipped(Operation[Archive]):
    target: Target
    digest: str

    def perform(self) -> Archive:
        with launches.settled(self.target.folder):
            return Archive(path=launches.pack(self.target.folder, self.digest))


@dataclass(frozen=True)
class ReadShipped(Operation[Dict[str, str]]):
    """The texts of those of these files that are short, by their hashes."""

    target: Target
    fingerprints: Tuple[str, ...]

    def perform(self) -> Dict[str, str]:
        texts = {}
        for each in self.fingerprints:
            path = launches.path_of(self.target.folder, each)
            with contextlib.suppress(OSError, UnicodeDecodeError), open(path, "rb") as file:
                data = file.read(_LONGEST_TEXT + 1)
                texts.update({content_of(each): data.decode()} if len(data) <= _LONGEST_TEXT and 0 not in data else {})
        return texts
