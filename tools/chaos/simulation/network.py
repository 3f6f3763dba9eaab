"""A network that loses, repeats, delays and blocks.

The keepers' link is TCP, so its messages are only ever late. The standbys get datagrams, which is worse than they meet.
"""

import random
from collections import deque
from collections.abc import Callable
from typing import Any

TICK = 0.5
_CLOSED, _REFUSED = object(), object()


class Network:
    def __init__(self, dice: random.Random) -> None:
        self.dice, self.now = dice, 0.0
        self.blocked: set[tuple[str, str]] = set()
        self.dark: set[str] = set()
        """The hosts that have no power."""
        self.loss = 0.0
        self.servers: dict[tuple[str, int], Server] = {}
        self._pipes: dict[str, list[Pipe]] = {}
        self._datagrams: dict[str, list[tuple[float, Any]]] = {}

    def is_open(self, source: str, target: str) -> bool:
        return (source, target) not in self.blocked and source not in self.dark and target not in self.dark

    def post(self, source: str, target: str, datagram: Any) -> None:
        for _copy in range(2 if self.dice.random() < self.loss else 1):
            if self.is_open(source, target) and self.dice.random() >= self.loss:
                delay = self.dice.expovariate(0.3) if self.dice.random() < self.loss else 0
                self._datagrams.setdefault(target, []).append((self.now + delay, datagram))

    def collect(self, host: str) -> list[Any]:
        waiting = self._datagrams.get(host, [])
        self._datagrams[host] = [each for each in waiting if each[0] > self.now]
        return [datagram for due, datagram in waiting if due <= self.now]

    def deliver_streams(self, host: str) -> None:
        pipes = self._pipes[host] = [pipe for pipe in self._pipes.get(host, ()) if not pipe.closed]
        for pipe in list(pipes):
            if pipe.inbox and self.is_open(pipe.peer.host, host) and self.dice.random() >= self.loss:
                pipe.read()

    def close_all(self, host: str) -> None:
        """As the kernel does for a keeper that has ended."""
        self.servers = {key: server for key, server in self.servers.items() if server.host != host}
        for pipe in self._pipes.pop(host, ()):
            pipe.close()

    def dial(self, host: str, address: tuple[str, int], on_message: Callable[..., None]) -> "Pipe":
        server = self.servers.get(address)
        near, far = Pipe(host, on_message), Pipe(address[0], server.hear if server else print)
        near.peer, far.peer = far, near
        self._pipes.setdefault(host, []).append(near)
        if self.is_open(host, far.host) and self.is_open(far.host, host):
            far.send(server.greeting() if server else _REFUSED)
            self._pipes.setdefault(far.host, []).extend([far] if server else [])
        return near


class Pipe:
    """One end of a connection, with what the product asks of a `Connection`."""

    peer: "Pipe"

    def __init__(self, host: str, on_message: Callable[..., None]) -> None:
        self.host, self._on_message = host, on_message
        self.inbox: deque[Any] = deque()
        self.closed = self.hung_up = self.was_closed_by_peer = False

    def send(self, message: Any) -> None:
        if not self.closed:
            self.peer.inbox.append(message)

    def close(self) -> None:
        self.send(_CLOSED)
        self.closed = True

    def read(self) -> None:
        while self.inbox and not self.closed:
            message = self.inbox.popleft()
            if message is _CLOSED or message is _REFUSED:
                self.closed = self.hung_up = True
                self.was_closed_by_peer = message is _CLOSED
            else:
                self._on_message(self, message)


class Server:
    """With what the product asks of its own."""

    def __init__(self, host: str, greeting: Callable[[], Any], on_message: Callable[[str, Any], None]) -> None:
        self.host, self.greeting, self._on_message = host, greeting, on_message
        self.connections: dict[str, Pipe] = {}

    def hear(self, pipe: Pipe, message: Any) -> None:
        earlier = self.connections.get(pipe.peer.host)
        if earlier is not pipe:
            if earlier:
                earlier.close()
            self.connections[pipe.peer.host] = pipe
            pipe.send(self.greeting())
        self._on_message(pipe.peer.host, message)

    def broadcast(self, message: Any) -> None:
        for pipe in self.connections.values():
            pipe.send(message)

    def drop_strangers(self, _now: float) -> None:
        """There are none."""
