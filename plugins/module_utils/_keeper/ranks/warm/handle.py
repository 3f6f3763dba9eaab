"""The warm process as the keeper sees it: the other end of its parent. Every method may block."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import struct
import subprocess
import threading
from typing import Any, Callable

from ...._job.folder import JobFolder
from ...._job.record import ProcessId
from ...._node import processes
from ...._runtimes.base import Starter
from ...loop import Loop
from ..diagnosis import describe_exit
from ..startup import Startup
from .channel import Channel

_MAIN = "import sys; sys.path.insert(0, sys.argv[1]); from muster_node._keeper.ranks.warm.parent import main; main()"
_LOOK_SECONDS = 0.05
_KILL_SECONDS = 10


class GoneError(Exception):
    """Its text completes "the warm process ..."."""


class Handle:
    def __init__(self, loop: Loop, folder: JobFolder) -> None:
        self._loop, self._folder = loop, folder
        self._ended = threading.Event()
        self._channel: Channel | None = None
        self._starter: subprocess.Popen[bytes] | None = None
        self._roots: list[ProcessId | None] = []
        """The starter, and the parent, which under Docker is not below it."""
        self.starters: list[Starter] = []
        self.environ: dict[str, str] = {}
        """What the parent was started with, as a shim would have been."""

    def start(self, startup: Startup, output: int, has_time: Callable[[], bool]) -> None:
        runtime, plan, folder = startup.engine.runtime, startup.plan, self._folder
        argv = (*runtime.shim(plan, folder)[:-1], "-c", _MAIN, folder.code, folder.warm_socket)
        self.starters = runtime.wrap([Starter("preload", argv)], plan, folder)
        # If the user of a container made this folder, the job's owner could not remove what is in it.
        os.makedirs(os.path.join(folder.code, "muster_node/_keeper/ranks/warm/hook/__pycache__"), exist_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            folder.bind(listener, folder.warm_socket)
            listener.listen(1)
            with startup.busy:
                if not has_time():
                    raise TimeoutError
                # The thread stays, since Apptainer asks to be killed when its parent thread ends.
                spawning = self._loop.aside(lambda: startup.spawn(self.starters[0], output), stay_until=self._ended)
                spawning.wait()
                self._starter = spawning.result()
                self._roots = [processes.identify(self._starter.pid)]
            self._channel = Channel(self._accept(listener, has_time))
        pid = struct.unpack("3i", self._channel.sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        self._roots.append(processes.identify(pid))
        self.environ = self.receive(has_time)["environ"]

    def send(self, **message: Any) -> None:
        if self._channel:
            with contextlib.suppress(OSError):  # `receive` finds out why
                self._channel.send(**message)

    def receive(self, has_time: Callable[[], bool]) -> Any:
        """Raises GoneError or TimeoutError."""
        while self._channel and has_time():
            try:
                message = self._channel.receive(_LOOK_SECONDS)
            except OSError:
                raise GoneError("was killed with its parent") from None
            if message and "died" in message:
                words = message["last_words"]
                raise GoneError(describe_exit(message["died"]) + (f" ({words})" if words else ""))
            if message:
                return message
        raise TimeoutError

    def processes(self) -> list[processes.Process]:
        roots = [root.pid for root in self._roots if root and processes.is_alive(root)]
        below = [process for root in dict.fromkeys(roots) for process in processes.descendants(root)]
        return [*filter(None, map(processes.read, roots)), *below]

    def kill(self) -> None:
        if self._channel:
            self._channel.sock.close()
        # Those that lose their parent on the way can no longer be found below it.
        known = self.processes()
        processes.kill_all(
            lambda: [*self.processes(), *(process for process in known if processes.is_alive(process.id))],
            _KILL_SECONDS,
        )
        if self._starter:
            self._starter.poll()
        self._ended.set()

    def _accept(self, listener: socket.socket, has_time: Callable[[], bool]) -> socket.socket:
        poll = select.poll()
        poll.register(listener, select.POLLIN)
        while not poll.poll(_LOOK_SECONDS * 1000):
            if not processes.is_alive(self._roots[0]):
                raise GoneError("could not be started")
            if not has_time():
                raise TimeoutError
        sock = listener.accept()[0]
        sock.settimeout(_KILL_SECONDS)
        return sock
