"""Ansible is not safe in threads. The command gives each host a thread, so they take turns."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator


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
        """Lets other threads run during a wait. It does nothing for a caller without the turn, such as a playbook."""
        if self._holder != threading.get_ident():
            yield
            return
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


TURN = Turn()
