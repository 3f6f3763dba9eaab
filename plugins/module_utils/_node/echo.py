"""A short-lived listener that tells every caller its name and the time. It reads nothing."""

from __future__ import annotations

import contextlib
import select
import socket
import time
import uuid
from dataclasses import dataclass
from typing import Dict, Sequence, Tuple

from .._job.record import ProcessId
from . import network
from .detached import detach


@dataclass(frozen=True)
class EchoServer:
    process: ProcessId
    name: str
    """Random: it tells this node from another that answers at the same address."""
    ports: Tuple[int, ...]
    """The first is the kernel's choice, as those of NCCL, gloo and MPI are."""
    unavailable: Dict[str, str]
    """Why it does not listen on a port that was asked for."""


@dataclass(frozen=True)
class Echo:
    error: str = ""
    offset: float = 0
    """How far the echo server's clock is ahead of the caller's, give or take `doubt`."""
    doubt: float = 0


def serve(ports: Sequence[int], seconds: float) -> EchoServer:
    """On every address, since the job's network is chosen only once all nodes have answered."""
    name, unavailable = uuid.uuid4().hex, {}
    with contextlib.ExitStack() as held:
        listeners = [held.enter_context(network.listen_anywhere(0))]
        for port in ports:
            try:
                listeners.append(held.enter_context(network.listen_anywhere(port)))
            except OSError as error:  # noqa: PERF203 - two ports at most
                unavailable[str(port)] = (error.strerror or "").partition(" (")[0]
        process = detach(lambda: _answer(listeners, name), seconds)
        return EchoServer(process, name, tuple(each.getsockname()[1] for each in listeners), unavailable)


def _answer(listeners: Sequence[socket.socket], name: str) -> None:
    for listener in listeners:
        listener.setblocking(False)
    while True:
        for listener in select.select(listeners, [], [])[0]:
            with contextlib.suppress(OSError), listener.accept()[0] as caller:
                caller.send(f"{name} {time.time()!r}\n".encode())


def call(ip: str, port: int, name: str, timeout: float) -> Echo:
    before = time.time()
    try:
        with socket.create_connection((ip, port), timeout) as connection:
            said = connection.recv(100).decode(errors="replace")
    except OSError as error:
        return Echo((error.strerror or "timed out").lower())
    after = time.time()
    heard, _space, clock = said.partition(" ")
    with contextlib.suppress(ValueError):
        if heard == name:
            return Echo(offset=float(clock) - (before + after) / 2, doubt=(after - before) / 2)
    return Echo("something else answered")
