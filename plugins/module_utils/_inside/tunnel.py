"""TCP connections over one conversation. Each has a stream of the same number in both directions."""

from __future__ import annotations

import contextlib
import itertools
import os
import socket
from typing import Callable

from .._node.network import is_taken
from .._node.processes import this_machine
from .wire import CHUNK, Wire, in_background

_CONNECT_SECONDS = 10


def this_loopback() -> str:
    """Equal for two processes exactly if they share 127.0.0.1. Empty where the system does not tell."""
    with contextlib.suppress(OSError):
        return f"{this_machine().boot} {os.readlink('/proc/self/ns/net')}"
    return ""


def serve_port(wire: Wire, port: int) -> None:
    """The node's end."""

    def connect(number: int) -> None:
        try:
            sock = socket.create_connection(("localhost", port), _CONNECT_SECONDS)
        except OSError as error:
            wire.send(failed=error.strerror or str(error))
            wire.feed(number, bytes)
            wire.drain(number, len)
        else:
            _carry(wire, number, sock)

    wire.send(ready=True, loopback=this_loopback(), is_taken=is_taken(port))
    for message in iter(wire.receive, None):
        in_background(connect, message["connect"])


def offer_port(wire: Wire, listener: socket.socket, on_failure: Callable[[str], object]) -> None:
    """The user's end. Returns when the node has gone."""

    def accept() -> None:
        with contextlib.suppress(OSError):
            for number in itertools.count():
                sock = listener.accept()[0]
                wire.send(connect=number)
                in_background(_carry, wire, number, sock)

    in_background(accept)
    for message in iter(wire.receive, None):
        if "failed" in message:
            on_failure(message["failed"])


def _carry(wire: Wire, number: int, sock: socket.socket) -> None:
    """Returns when both directions have ended."""

    def pass_on() -> None:
        wire.drain(number, sock.sendall)
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_WR)

    with sock:
        sock.settimeout(None)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        inward = in_background(pass_on)
        wire.feed(number, lambda: sock.recv(CHUNK))
        inward.join()
