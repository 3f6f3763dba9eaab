"""Starting a keeper, and an agent's other processes. Each is a fork, since most of its imports are done here."""

from __future__ import annotations

import contextlib
import functools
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
from .model import ALL_ASKED, GIVE_UP, HEARD

T = TypeVar("T")
_KILL_SECONDS = 10


def spawn_keeper(boot: Boot) -> None:
    """With a guardian. Returns once the keeper has written its first record."""

    def guarded() -> None:
        from .._keeper.guardian import guard  # noqa: PLC0415 - the controller imports this file too

        guard(boot)

    install_code(boot.folder.code)
    _spawn(guarded, {boot.listener, *boot.reservation}, boot.secrets)


def spawn_agent(
    prepare: Callable[[Loop, set[int]], Callable[[], None]], kept: int, folder: JobFolder, secrets: Mapping[str, str]
) -> None:
    """For one that `heal` adds. Returns once `prepare` has, and the process goes on with the function from that."""

    def work() -> None:
        loop = Loop()
        run = prepare(loop, catch_signals(loop))
        say_ready(folder)
        run()

    _spawn(work, {kept}, secrets)


def in_background(work: Callable[[], None], kept: Collection[int | None]) -> None:
    """For work that nobody waits for, and whose failure nobody hears of."""
    child = os.fork()
    if not child:
        _detached(work, os.open(os.devnull, os.O_WRONLY), kept)
    os.waitpid(child, 0)


def catch_signals(loop: Loop) -> set[int]:
    """Returns the set into which the signals to an agent are put as they come."""
    caught: set[int] = set()
    for number in (signal.SIGTERM, signal.SIGUSR1, ALL_ASKED, GIVE_UP, HEARD):
        loop.on_signal(number, functools.partial(caught.add, number))
    return caught


class Child(Generic[T]):
    """Work in a fork, which is killed after so many seconds. Its result wakes the loop."""

    def __init__(
        self, loop: Loop, kind: type[T], work: Callable[[], T], seconds: float, kept: Collection[int] = ()
    ) -> None:
        self._loop, self._kind, self._said = loop, kind, b""
        self.began, self.deadline, self.is_done = loop.now(), loop.now() + seconds, False
        self.result: T | None = None
        """None if it was cut short."""
        self._sock, theirs = socket.socketpair()

        def answer() -> None:
            processes.kill_timer()(self.deadline)
            signal.signal(signal.SIGTERM, _break_off)
            with contextlib.suppress(BrokenPipeError, Refusal):  # the agent has left, or has cut it short
                theirs.sendall(b"%10d" % os.getpid())
                theirs.sendall(json.dumps(encode(work())).encode())

        child = os.fork()
        if not child:
            _detached(answer, 2, {theirs.fileno(), *kept})
        theirs.close()
        os.waitpid(child, 0)
        self._process = processes.identify(int(self._sock.recv(10, socket.MSG_WAITALL) or 0))
        loop.watch(self._sock, self._read)

    def cut_short(self) -> None:
        processes.send([self._process], signal.SIGTERM)

    def _read(self) -> None:
        data = self._sock.recv(1 << 16)
        self._said += data
        if not data:
            self._loop.close(self._sock)
            self.is_done = True
            with contextlib.suppress(ValueError, TypeError):
                self.result = decode(self._kind, json.loads(self._said))


def _break_off(*_arguments: object) -> NoReturn:
    """It ends what the child has started, such as `job_setup`."""
    processes.kill_all(lambda: processes.descendants(os.getpid()), _KILL_SECONDS)
    raise Refusal("the start was called off", "Launch again if the job should run.")


def _spawn(work: Callable[[], None], kept: Collection[int | None], secrets: Mapping[str, str]) -> None:
    outlast_session()
    reader, writer = os.pipe()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # until the new process is on record, and can be found
    try:
        child = os.fork()
        if not child:
            _detached(work, writer, kept)
        os.close(writer)
        with open(reader, "rb") as pipe:
            output = pipe.read()
        os.waitpid(child, 0)
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    if not output.endswith(READY):
        said = mask(output.decode(errors="replace"), secrets.values()).strip() or "it said nothing"
        raise Refusal(f"the keeper did not start: {said.splitlines()[-1]}", "Check that node's disks.", detail=said)


def close_files(kept: Collection[int | None]) -> None:
    """In a fork that outlives its parent. The node's lock is among them, and whatever the login left open."""
    gc.freeze()  # or a file that is closed here could be collected later, and close whatever has its number then
    for fd in {int(name) for name in os.listdir("/proc/self/fd")} - {0, 1, 2, *kept}:
        with contextlib.suppress(OSError):
            os.close(fd)


def _detached(work: Callable[[], None], output: int, kept: Collection[int | None]) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        os.dup2(output, 1)
        os.dup2(output, 2)
        close_files(kept)
        os.setsid()
        os.chdir("/")
        if not os.fork():  # so that the caller has no child to wait for
            os.setsid()
            work()
    except Exception:  # noqa: BLE001 - the fork must not return into the operation
        traceback.print_exc()
    finally:
        os._exit(0)
