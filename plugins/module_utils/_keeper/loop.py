"""The event loop of a keeper: it waits for sockets, signals and threads. asyncio would double memory and start-up time.

Nothing that can block may run in the loop. A file access, a driver call or the start of a process goes through `aside`.
"""

from __future__ import annotations

import contextlib
import selectors
import signal
import socket
import subprocess
import threading
import traceback
from typing import Callable, Generic, TypeVar

from .._job.model import Refusal
from .._node.processes import uptime
from .protocol import BEAT

T = TypeVar("T")

# With vfork, Python 3.10 and 3.11 stop every thread until the child has reached its folder and program, maybe on NFS.
vars(subprocess)["_USE_VFORK"] = False


class Task(threading.Event, Generic[T]):
    """Work in a thread. The event is set when the work has ended."""

    _error: Exception | None = None

    def run(self, work: Callable[[], T]) -> None:
        try:
            self._value = work()
        except (Refusal, OSError) as error:
            self._error = error
        except Exception as error:  # noqa: BLE001 - a bug of ours must reach the log even if nobody asks for the result
            self._error = error
            traceback.print_exc()
        self.set()

    def result(self) -> T:
        """Only after the work has ended. Raises what the work raised."""
        if self._error:
            raise self._error
        return self._value


class Loop:
    now = staticmethod(uptime)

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

    def aside(self, work: Callable[[], T], stay_until: threading.Event | None = None) -> Task[T]:
        """Run `work` in a thread, and wake the loop when it has ended."""
        task: Task[T] = Task()

        def run() -> None:
            task.run(work)
            self.wake()
            if stay_until:
                stay_until.wait()

        threading.Thread(target=run, daemon=True).start()
        return task

    def wait(self, seconds: float) -> None:
        for key, _events in self._selector.select(seconds):
            if self._selector.get_map().get(key.fd) is key:  # an earlier callback may have closed it
                key.data()

    def wait_until(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = self.now() + seconds
        while not condition() and self.now() < deadline:
            self.wait(BEAT)


class Poll(Generic[T]):
    """Repeats a call that may block, in one thread at a time. While a call hangs, the last answer stands."""

    def __init__(self, loop: Loop, call: Callable[[], T], first: T, every: float = BEAT / 2) -> None:
        self._loop, self._call, self._answer, self._every = loop, call, first, every
        self._task: Task[T] | None = None
        self._due = 0.0

    def latest(self) -> T:
        if self._task and self._task.is_set():
            task, self._task = self._task, None
            self._answer = task.result()
        elif not self._task and self._loop.now() >= self._due:
            self._task, self._due = self._loop.aside(self._call), self._loop.now() + self._every
        return self._answer
