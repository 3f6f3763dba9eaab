"""Threads that wait for hosts. Ansible is not safe in threads, so they take turns to run its code."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any


class Turn:
    """Only the thread that holds it runs Ansible's code."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder: int | None = None

    def __enter__(self) -> None:
        self._lock.acquire()
        self._holder = threading.get_ident()

    def __exit__(self, *_error: object) -> None:
        self._holder = None
        self._lock.release()

    @contextlib.contextmanager
    def given_up(self) -> Iterator[None]:
        """Lets other threads run during a wait. It does nothing for a caller without the turn."""
        if self._holder != threading.get_ident():
            yield
            return
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


TURN = Turn()


def in_thread(work: Callable[[], object], outbox: queue.Queue[Any]) -> None:
    """Its value or its exception goes to the outbox. Ctrl-C does not wait for it."""

    def run() -> None:
        try:
            outbox.put(work())
        except BaseException as error:  # noqa: BLE001 - `received` raises it again
            outbox.put(error)

    threading.Thread(target=run, daemon=True).start()


def received(outbox: queue.Queue[Any], seconds: float | None = None) -> Any:
    with TURN.given_up():
        item = outbox.get(timeout=seconds)
    if isinstance(item, BaseException):
        raise item
    return item
