"""Starting a keeper. It is a fork, since most of its imports are done here."""

from __future__ import annotations

import contextlib
import gc
import json
import os
import signal
import socket
import traceback
from typing import Callable, Collection, Generic, Mapping, NoReturn, TypeVar

from .._job.codec import decode, encode
from .._job.folder import JobFolder
from .._job.masking import mask
from .._job.model import Refusal
from .._keeper.boot import READY, Boot, say_ready
from .._keeper.loop import Loop
from .._node import processes
from .._node.code import install_code
from .._node.logout import outlast_session

T = TypeVar("T")


def spawn_keeper(boot: Boot) -> None:
    """With a guardian. Returns once the keeper has written its first record."""

    def guarded() -> None:
        from .._keeper.guardian import guard  # noqa: PLC0415 - the controller imports this file too

        guard(boot)

    install_code(boot.folder.code)
    _spawn(guarded, {boot.listener, *boot.reservation}, boot.secrets)


def spawn_alone(
    prepare: Callable[[], Callable[[], None]],
    listener: socket.socket | None,
    folder: JobFolder,
    secrets: Mapping[str, str],
) -> None:
    """Returns once `prepare` has. The new process goes on with the function that it has returned."""

    def alone() -> None:
        run = prepare()
        say_ready(folder)
        run()

    _spawn(alone, {listener.fileno() if listener else None}, secrets)


class Child(Generic[T]):
    """Work in a fork, which is killed after so many seconds. Its result wakes the loop."""

    def __init__(self, loop: Loop, kind: type[T], work: Callable[[], T], seconds: float) -> None:
        self._loop, self._kind, self._said = loop, kind, b""
        self.is_done = False
        self.result: T | None = None
        """None if it was cut short."""
        self._sock, theirs = socket.socketpair()

        def answer() -> None:
            processes.kill_timer()(loop.now() + seconds)
            theirs.sendall(json.dumps(encode(work())).encode())

        child = os.fork()
        if not child:
            _detached(answer, 2, {theirs.fileno()})
        theirs.close()
        os.waitpid(child, 0)
        loop.watch(self._sock, self._read)

    def _read(self) -> None:
        data = self._sock.recv(1 << 16)
        self._said += data
        if not data:
            self._loop.close(self._sock)
            self.is_done = True
            with contextlib.suppress(ValueError):
                self.result = decode(self._kind, json.loads(self._said))


def _spawn(work: Callable[[], None], kept: Collection[int | None], secrets: Mapping[str, str]) -> None:
    outlast_session()
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        _detached(work, writer, kept)
    os.close(writer)
    with open(reader, "rb") as pipe:
        output = pipe.read()
    os.waitpid(child, 0)
    if not output.endswith(READY):
        said = mask(output.decode(errors="replace"), secrets.values()).strip() or "it said nothing"
        raise Refusal(f"the keeper did not start: {said.splitlines()[-1]}", "Check that node's disks.", detail=said)


def _detached(work: Callable[[], None], output: int, kept: Collection[int | None]) -> NoReturn:
    try:
        gc.freeze()  # or a file that is closed here could be collected later, and close whatever has its number then
        signal.set_wakeup_fd(-1)
        os.dup2(output, 1)
        os.dup2(output, 2)
        # The node's lock is among them, and whatever the login left open.
        for fd in {int(name) for name in os.listdir("/proc/self/fd")} - {0, 1, 2, *kept}:
            with contextlib.suppress(OSError):
                os.close(fd)
        os.setsid()
        os.chdir("/")
        if not os.fork():  # so that the caller has no child to wait for
            os.setsid()
            work()
    except Exception:  # noqa: BLE001 - the fork must not return into the operation
        traceback.print_exc()
    finally:
        os._exit(0)
