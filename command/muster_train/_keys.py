"""The key that leaves a live view."""

from __future__ import annotations

import os
import select
import signal
import termios
import threading
import tty
from collections.abc import Callable


class QuitKey:
    """While it is started, `q` acts as Ctrl-C. As a `Display`, it leaves the keyboard to ssh's questions."""

    def __init__(self) -> None:
        self._undo: Callable[[], None] | None = None

    def start(self) -> None:
        if self._undo or not os.isatty(0):
            return
        modes, (alarm, bell) = termios.tcgetattr(0), os.pipe()
        tty.setcbreak(0, termios.TCSANOW)
        reader = threading.Thread(target=_await_key, args=[alarm], daemon=True)

        def undo() -> None:
            termios.tcsetattr(0, termios.TCSANOW, modes)
            os.close(bell)
            reader.join()
            os.close(alarm)

        reader.start()
        self._undo = undo

    def stop(self) -> None:
        undo, self._undo = self._undo, None
        if undo:
            undo()


def _await_key(alarm: int) -> None:
    while alarm not in select.select([0, alarm], [], [])[0] and (keys := os.read(0, 64)):
        if b"q" in keys.lower():
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            return
