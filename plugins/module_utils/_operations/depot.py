"""A depot: a process that holds a source archive during a launch, for its own node and for those that ask."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import tempfile
import threading
import time
from dataclasses import dataclass
from typing import IO, Dict, Optional

from .._job import addressing
from .._job.addressing import Candidate
from .._job.model import Refusal
from .._job.record import ProcessId
from .._node import detached, network, processes, tree
from .._node.transfer import FileClient, FileServer, TransferError
from .base import Operation, Target

_CONNECT_SECONDS = 3
"""The controller can send the archive too, so a firewall that drops the call must not cost more."""
_IDLE_SECONDS, _LONGEST_SECONDS = 120, 3600
"""For a depot whose controller has gone."""


@dataclass(frozen=True)
class Parcel:
    """An archive, as the controller knows it."""

    size: int
    sha256: str
    key: str
    """The launch's."""


@dataclass(frozen=True)
class Depot:
    node: Candidate
    ports: Dict[str, int]
    """By address."""
    process: ProcessId
    path: str
    """Of the archive, on its own node. The file has no name, so it goes with the process."""


@dataclass(frozen=True)
class OpenDepot(Operation[Depot]):
    """With the archive from another node's depot, or else from the upload at `path`."""

    target: Target
    network: str
    parcel: Parcel
    peer: Optional[Depot] = None
    path: str = ""

    def perform(self) -> Depot:
        node, folder = network.candidate(self.target.host, self.network), self.target.folder.root
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        with tempfile.TemporaryFile(dir=folder) as file:
            if self._fill(file, node) != self.parcel.sha256:
                raise Refusal("the archive has another hash than the controller's", "Launch again.")
            file.flush()
            reader, writer = os.pipe()
            process = detached.detach(lambda: self._serve(file, node, writer), _LONGEST_SECONDS)
            os.close(writer)
            with open(reader, "rb") as pipe:
                ports = json.loads(pipe.read() or "{}")
            return Depot(node, ports, process, f"/proc/{process.pid}/fd/{file.fileno()}")

    def _fill(self, file: IO[bytes], node: Candidate) -> str:
        if self.peer is None:
            with open(self.path, "rb") as upload:
                return tree.hash_of(upload, file)
        try:
            with contextlib.closing(FileClient(_endpoint_of(self.peer, node), self.parcel.key)) as client:
                return client.pull(self.parcel.sha256, self.parcel.size, file, lambda _count: None)
        except TransferError as error:
            raise Refusal(str(error), "Check the network between the nodes.") from None

    def _serve(self, file: IO[bytes], node: Candidate, writer: int) -> None:
        processes.retitle(f"muster.train source {self.target.name}")
        ports: dict[str, int] = {}
        last_asked = processes.uptime()

        def locate(name: str) -> str | None:
            nonlocal last_asked
            last_asked = processes.uptime()
            return f"/proc/self/fd/{file.fileno()}" if name == self.parcel.sha256 else None

        for client in (node, Candidate("")):  # one on this machine, and one elsewhere
            with contextlib.suppress(Refusal):
                for address in set(addressing.reachable_at(node, client)) - set(ports):
                    with contextlib.suppress(OSError):
                        ports[address] = FileServer(network.listen(address, 0), self.parcel.key, locate).port
        listening = threading.active_count()
        with open(writer, "w", encoding="ascii") as pipe:
            json.dump(ports, pipe)
        while processes.uptime() < last_asked + _IDLE_SECONDS or threading.active_count() > listening:
            time.sleep(1)
        os._exit(0)


def _endpoint_of(peer: Depot, node: Candidate) -> tuple[str, int]:
    """The first that takes a call."""
    failures = []
    for address in (each for each in addressing.reachable_at(peer.node, node) if each in peer.ports):
        endpoint = address, peer.ports[address]
        try:
            socket.create_connection(endpoint, _CONNECT_SECONDS).close()
        except OSError as error:
            failures.append(f"{network.endpoint(*endpoint)}: {error.strerror or 'no answer'}")
        else:
            return endpoint
    raise TransferError(f"cannot connect to {failures[0]}" if failures else "it listens on no address")


@dataclass(frozen=True)
class CloseDepot(Operation[bool]):
    depot: Depot
    lasts = 10

    def perform(self) -> bool:
        return detached.dismiss(self.depot.process)
