"""Sending a large source once: the first node gets the upload, and every node that has it passes it on."""

from __future__ import annotations

import contextlib
import hashlib
import queue
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ...module_utils._job.model import Refusal
from ...module_utils._operations.depot import CloseDepot, Depot, OpenDepot, Parcel
from .._ansible.threads import received
from .._launch.remote import UnreachableError
from .crew import Crew
from .task import Task

_LEAST_BYTES = 4 << 20
_PULLS_AT_ONCE = 3
"""From one depot."""
_MOST_FAILURES = 3
"""After so many, the nodes evidently cannot reach each other."""


class Relay:
    """For one launch. Nodes that hold different files need different archives, and each archive is sent once."""

    def __init__(self) -> None:
        self._parcels: dict[Path, Parcel] = {}
        self._turns: dict[Path, queue.Queue[Depot | None]] = {}
        """The depots that can serve one more node. None is the turn to get the upload."""
        self._depots: dict[str, Depot] = {}
        self._failures = 0

    @contextlib.contextmanager
    def bring(self, task: Task, network: str, key: str, archive: Path) -> Iterator[str]:
        """The path of a copy on the host. A host that cannot get one from another gets an upload of its own."""
        with contextlib.ExitStack() as uploads:
            path = ""
            if archive.stat().st_size >= _LEAST_BYTES:
                opening, turns = OpenDepot(task.target, network, self._parcel(archive, key)), self._turns[archive]
                peer, depot = received(turns), None
                try:
                    if self._failures < _MOST_FAILURES:
                        path = "" if peer else uploads.enter_context(task.remote.upload(archive))
                        depot = self._open(task, replace(opening, peer=peer, path=path))
                finally:
                    for turn in [depot] * _PULLS_AT_ONCE + [peer] * bool(peer) if depot else [peer]:
                        turns.put(turn)
                path = path or (depot.path if depot else "")
            yield path or uploads.enter_context(task.remote.upload(archive))

    def close(self, crew: Crew) -> None:
        """A depot that cannot be reached ends by itself."""
        depots, self._depots = self._depots, {}
        crew.anew().ask(lambda task: task.remote.perform(CloseDepot(depots[task.host])), depots)

    def _parcel(self, archive: Path, key: str) -> Parcel:
        if archive not in self._parcels:
            with archive.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            self._parcels[archive], self._turns[archive] = Parcel(archive.stat().st_size, digest, key), queue.Queue()
            self._turns[archive].put(None)
        return self._parcels[archive]

    def _open(self, task: Task, opening: OpenDepot) -> Depot | None:
        try:
            self._depots[task.host] = task.remote.perform(opening)
        except UnreachableError:
            raise
        except Refusal as refusal:
            self._failures += 1
            if opening.peer:
                why = f"it did not come from {opening.peer.node.host} ({refusal.cause.summary})"
                task.warn(f"{task.host} gets the source from the controller, since {why}.")
        return self._depots.get(task.host)
