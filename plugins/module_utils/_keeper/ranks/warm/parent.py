"""The parent of the warm process: a small program that runs none of the job's code, and so always answers the keeper.

It passes messages on, adopts what the ranks leave behind, and kills it between attempts. If the keeper vanishes, it
kills all. A container lives as long as this process, so its ranks outlast a warm process that dies.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import socket
import subprocess
import sys
from typing import Any

from ...._node import processes
from .. import crashes, shim
from .channel import Channel

_HOOK = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook")
_HOOK_RAN = 77
_KEPT_OUTPUT = 1 << 20
_KILL_SECONDS = 5


class Parent:
    def __init__(self, socket_path: str) -> None:
        processes.adopt_orphans()
        self._keeper = Channel(socket.socket(socket.AF_UNIX))
        shim.connect(self._keeper.sock, socket_path)
        self._warm: Channel | None = None
        self._pid, self._output = 0, -1
        self._printed = b""
        self._is_ready = False
        self._shims: list[int] = []

    def run(self) -> None:
        for number in shim.FORWARDED:
            signal.signal(number, self._forward)
        alarm, bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_arguments: None)
        self._keeper.send(environ=shim.first_environ())
        self._start(self._keeper.receive())
        while True:
            warm = [self._warm.sock.fileno()] if self._warm else []
            watched = [fd for fd in (self._keeper.sock.fileno(), alarm, self._output, *warm) if fd >= 0]
            if alarm in select.select(watched, [], [], None)[0]:
                os.read(alarm, 4096)
            self._read_output()
            self._hear_warm_process()
            self._reap()
            while (message := self._keeper.receive(0)) is not None:
                self._obey(message)

    def _start(self, request: Any) -> None:
        ours, theirs = socket.socketpair()
        self._output, output = os.pipe()
        os.set_blocking(self._output, False)
        self._pid = os.fork()
        if not self._pid:
            try:
                _become_warm(request, theirs.fileno(), output)
            except (OSError, ValueError) as error:
                os.write(output, os.fsencode(f"{error}\n"))
            finally:
                os._exit(127)
        os.close(output)
        theirs.close()
        self._warm = Channel(ours)
        self._tell_warm_process(request)

    def _obey(self, message: Any) -> None:
        if "fork" in message:
            self._tell_warm_process({**message, "printed": self._printed.decode("latin-1")})
        else:
            self._shims = []
            self._keeper.send(swept=_kill_descendants(but=self._pid))

    def _tell_warm_process(self, message: Any) -> None:
        if self._warm and self._pid:
            with contextlib.suppress(OSError):  # its end is reported once it is reaped
                os.kill(self._pid, signal.SIGCONT)
                self._warm.send(**message)

    def _hear_warm_process(self) -> None:
        while self._warm:
            try:
                message = self._warm.receive(0)
            except OSError:
                self._warm = None
                return
            if message is None:
                return
            self._read_output()
            self._is_ready |= "ready" in message
            self._shims = message.get("forked", self._shims)
            self._keeper.send(**message)

    def _read_output(self) -> None:
        """What the imports print is kept, since each cold rank would have printed it."""
        with contextlib.suppress(BlockingIOError):
            while self._output >= 0:
                data = os.read(self._output, 1 << 16)
                if not data:
                    os.close(self._output)
                    self._output = -1
                elif not self._is_ready:
                    self._printed = (self._printed + data)[-_KEPT_OUTPUT:]

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    self._pid = 0
                    self._read_output()
                    self._hear_warm_process()
                    lines = [] if self._is_ready else self._printed.decode(errors="replace").strip().splitlines()
                    lines = crashes.split([line for line in lines if line])[0]
                    self._keeper.send(died=shim.exit_code(ended[1]), last_words=lines[-1][:300] if lines else "")

    def _forward(self, number: int, _frame: object) -> None:
        """A container's first program passes `docker stop` on to this process, where it would else reach the shims."""
        if number in shim.ENDING:
            below = processes.descendants(os.getpid())
            processes.send([process.id for process in below if process.id.pid in self._shims], number)


def _become_warm(request: Any, channel: int, output: int) -> None:
    """Run a rank's own command. The hook takes over before Python comes to the program."""
    order = request["order"]
    os.setpgid(0, 0)
    ctypes.CDLL(None).prctl(shim.PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    shim.take_on(order, output)
    given = order["environ"].get("PYTHONPATH")
    environ = {**order["environ"], "PYTHONPATH": f"{_HOOK}:{given}" if given else _HOOK}
    # Without the hook the program would run now, outside any attempt.
    code = subprocess.call([*request["interpreter"], "-c", ""], env={**environ, "_MUSTER_WARM": f"exit {_HOOK_RAN}"})
    if code != _HOOK_RAN:
        raise ValueError(f"{request['interpreter'][0]} does not run a sitecustomize module from PYTHONPATH")
    os.set_inheritable(channel, True)
    argv = order["argv"][request["binder_words"] :]
    os.execve(argv[0], argv, {**environ, "_MUSTER_WARM": f"serve {channel}"})


def _kill_descendants(*, but: int = 0) -> bool:
    return processes.kill_all(
        lambda: [process for process in processes.descendants(os.getpid()) if process.id.pid != but], _KILL_SECONDS
    )


def main() -> None:
    try:
        with contextlib.suppress(OSError):  # the keeper has gone, or has let go
            Parent(sys.argv[2]).run()
    finally:
        _kill_descendants()
