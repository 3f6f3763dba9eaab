"""The keeper's one wait: for sockets, signals and its own threads. asyncio would double its memory and start-up."""

from __future__ import annotations

import contextlib
import selectors
import signal
import socket
import threading
from typing import Callable


class Loop:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._alarm, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self.watch(self._alarm, lambda: self._alarm.recv(4096))

    def watch(self, sock: socket.socket, on_readable: Callable[[], object]) -> None:
        sock.setblocking(False)
        self._selector.register(sock, selectors.EVENT_READ, on_readable)

    def close(self, sock: socket.socket) -> None:
        if sock.fileno() >= 0:
            self._selector.unregister(sock)
            sock.close()

    def on_signal(self, number: int, handler: Callable[[], None]) -> None:
        signal.set_wakeup_fd(self._bell.fileno(), warn_on_full_buffer=False)
        signal.signal(number, lambda *_arguments: handler())

    def wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._bell.send(b"\0")

    def aside(self, work: Callable[[], object]) -> threading.Event:
        """Do in a thread what may block on a disk or a driver. The event is set when it is over."""
        over = threading.Event()

        def run() -> None:
            try:
                work()
            finally:
                over.set()
                self.wake()

        threading.Thread(target=run, daemon=True).start()
        return over

    def wait(self, seconds: float) -> None:
        for key, _events in self._selector.select(seconds):
            if self._selector.get_map().get(key.fd) is key:  # an earlier callback may have closed it
                key.data()
