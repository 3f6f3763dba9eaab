"""A network that loses, repeats, delays and blocks.

The keepers' link is TCP, so its messages are only ever late. The agents get datagrams, which is worse than they meet.
"""

import random
from collections import deque
from collections.abc import Callable
from typing import Any

TICK = 1.0
_CLOSED, _REFUSED = object(), object()


class Network:
    def __init__(self, dice: random.Random) -> None:
        self.dice, self.now = dice, 0.0
        self.blocked: set[tuple[str, str]] = set()
        self.dark: set[str] = set()
        """The hosts that have no power."""
        self.loss = 0.0
        self.servers: dict[tuple[str, int], Server] = {}
        self._pipes: dict[object, list[Pipe]] = {}
        """By the keeper that has them."""
        self._datagrams: list[tuple[float, str, str, Any]] = []

    def is_open(self, source: str, target: str) -> bool:
        return (source, target) not in self.blocked and source not in self.dark and target not in self.dark

    def post(self, source: str, target: str, datagram: Any) -> None:
        loss, dice = self.loss, self.dice
        for _copy in range(2 if loss and dice.random() < loss else 1):
            if self.is_open(source, target) and not (loss and dice.random() < loss):
                delay = dice.expovariate(0.3) if loss and dice.random() < loss else 0
                self._datagrams.append((self.now + delay, source, target, datagram))

    def collect(self) -> list[tuple[float, str, str, Any]]:
        waiting = self._datagrams
        self._datagrams = [each for each in waiting if each[0] > self.now]
        return [each for each in waiting if each[0] <= self.now]

    def deliver_streams(self, keeper: object) -> None:
        for pipe in list(self._pipes.get(keeper, ())):
            if pipe.inbox and self.is_open(pipe.peer.host, pipe.host) and self.dice.random() >= self.loss:
                pipe.read()

    def close_all(self, keeper: object) -> None:
        """As the kernel does for a keeper that has ended."""
        self.servers = {key: server for key, server in self.servers.items() if server.keeper is not keeper}
        for pipe in self._pipes.pop(keeper, ()):
            pipe.close()

    def dial(self, keeper: object, host: str, address: tuple[str, int], on_message: Callable[..., None]) -> "Pipe":
        server = self.servers.get(address)
        near, far = Pipe(host, on_message), Pipe(address[0], server.hear if server else print)
        near.peer, far.peer = far, near
        self._pipes.setdefault(keeper, []).append(near)
        if self.is_open(host, far.host) and self.is_open(far.host, host):
            far.send(server.greeting() if server else _REFUSED)
            if server:
                near.is_accepted = True
                self._pipes.setdefault(server.keeper, []).append(far)
        return near


class Pipe:
    """One end of a connection, with what the product asks of a `Connection`."""

    peer: "Pipe"

    def __init__(self, host: str, on_message: Callable[..., None]) -> None:
        self.host, self._on_message = host, on_message
        self.inbox: deque[Any] = deque()
        self.closed = self.is_accepted = self.hung_up = self.was_closed_by_peer = False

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

    def __init__(self, keeper: object, greeting: Callable[[], Any], on_message: Callable[[str, Any], None]) -> None:
        self.keeper, self.greeting, self._on_message = keeper, greeting, on_message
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
