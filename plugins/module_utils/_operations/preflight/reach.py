"""Calling every other node's echo server, and ending its own."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Optional, Tuple

from ..._job.record import ProcessId
from ..._node import detached, echo
from ..base import Operation

CALLS_AT_ONCE = 128
_CLOCK_SAMPLES = 5


@dataclass(frozen=True)
class Peer:
    host: str
    address: str
    name: str
    ports: Tuple[int, ...]


@dataclass(frozen=True)
class Miss:
    host: str
    port: int
    error: str


@dataclass(frozen=True)
class Reached:
    misses: Tuple[Miss, ...]
    clock: Optional[echo.Echo] = None
    """Of the first peer, where it answered."""


@dataclass(frozen=True)
class Reach(Operation[Reached]):
    host: str
    peers: Tuple[Peer, ...]
    timeout: float

    def perform(self) -> Reached:
        calls = [(peer, port) for peer in self.peers if peer.host != self.host for port in peer.ports]
        with ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
            echoes = list(pool.map(lambda call: self._call(*call), calls))
        misses = tuple(Miss(peer.host, port, heard.error) for (peer, port), heard in zip(calls, echoes) if heard.error)
        return Reached(misses, self._clock(misses))

    def _clock(self, misses: tuple[Miss, ...]) -> echo.Echo | None:
        first = self.peers[0]
        if first.host == self.host:
            return echo.Echo()
        closed = {miss.port for miss in misses if miss.host == first.host}
        ports = [port for port in first.ports if port not in closed]
        samples = [self._call(first, port) for port in ports[:1] * _CLOCK_SAMPLES]
        return min((heard for heard in samples if not heard.error), key=lambda heard: heard.doubt, default=None)

    def _call(self, peer: Peer, port: int) -> echo.Echo:
        return echo.call(peer.address, port, peer.name, self.timeout)


@dataclass(frozen=True)
class Dismiss(Operation[bool]):
    process: ProcessId

    def perform(self) -> bool:
        return detached.dismiss(self.process)
