"""Gets many ssh logins past one sshd, which by default starts to drop them when ten are under way."""

from __future__ import annotations

import contextlib
import fcntl
import random
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import IO, TypeVar

from ansible.errors import AnsibleError

from . import scratch
from .threads import TURN

T = TypeVar("T")

_AT_ONCE = 8
_MOST_SECONDS_IN_A_PLACE = 3
"""So that hosts which are down do not hold up the others."""
_PAUSES = (0.25, 0.5, 1)
_POLL_SECONDS = 0.02
# After any of these, the command has not run, or has not had all of its input, without which it does nothing.
_DROPPED = re.compile(r"_exchange_identification: |Connection (closed|reset) by \S+ port |reached over SSH\.$")
_TIMED_OUT = re.compile(r"timed out during banner exchange|waiting for privilege escalation prompt")


class Delay:
    """A reason, other than their hosts, for which logins wait. Any number of threads may be in it."""

    def __init__(self) -> None:
        self._changed, self._count, self._ended = threading.Condition(), 0, 0.0

    def __enter__(self) -> None:
        with self._changed:
            self._count += 1

    def __exit__(self, *_error: object) -> None:
        with self._changed:
            self._count, self._ended = self._count - 1, time.monotonic()
            self._changed.notify_all()

    @property
    def latest(self) -> float:
        """The monotonic time at which it last held."""
        return time.monotonic() if self._count else self._ended

    def await_end(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._count)


QUESTION, LINE = Delay(), Delay()
"""ssh has asked the user something; a login waits for its place."""


def log_in(run: Callable[[], T], *, is_proxied: bool, is_open: Callable[[], bool]) -> T:
    """Runs an ssh command that may have to log in. `is_open` says whether it has.

    Other people's logins count at an sshd too, so one that is dropped is tried again.
    """

    def attempt() -> T:
        with _place(is_open) if is_proxied and not is_open() else contextlib.nullcontext():
            return run()

    for pause in _PAUSES:
        began = time.monotonic()
        try:
            return attempt()
        except AnsibleError as error:
            if not (_DROPPED.search(str(error)) or (QUESTION.latest > began and _TIMED_OUT.search(str(error)))):
                raise
        with TURN.given_up():
            QUESTION.await_end()
            time.sleep(pause * random.uniform(1, 2))
    return attempt()


@contextlib.contextmanager
def _place(is_open: Callable[[], bool]) -> Iterator[None]:
    """Held until the login is done. The command itself may take hours."""
    with TURN.given_up():
        while not (lock := _free_place()):
            with LINE:
                time.sleep(_POLL_SECONDS)
        QUESTION.await_end()
    done, deadline = threading.Event(), time.monotonic() + _MOST_SECONDS_IN_A_PLACE

    def hold() -> None:
        with lock:
            while not (is_open() or time.monotonic() > deadline or done.wait(_POLL_SECONDS)):
                pass

    holder = threading.Thread(target=hold, daemon=True)
    holder.start()
    try:
        yield
    finally:
        done.set()
        holder.join()


def _free_place() -> IO[str] | None:
    """A locked file, since a playbook's hosts are in different processes."""
    for number in range(_AT_ONCE):
        lock = scratch.path_of(f"login-{number}").open("w")
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        lock.close()
    return None
