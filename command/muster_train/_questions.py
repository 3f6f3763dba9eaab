"""Asks the user what ssh wants to know, such as whether to trust a host key.

Many ssh processes run at once. Left to themselves, they would write over each other and under the spinner, and the
user's answer would go to any one of them.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import re
import socket
import sys
import tempfile
import termios
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from ansible_collections.muster.train.plugins.module_utils._job.terminal import printable
from ansible_collections.muster.train.plugins.plugin_utils._ansible.logins import QUESTION

_YES_OR_NO = re.compile(r"\(yes/no[^)]*\)[?:] *$")
_DECISION = re.compile(rb"(?i)(yes|no|SHA256:\S+|)\s*")
_LOCAL_MODES = 3


class Display(Protocol):
    def start(self) -> None: ...

    def stop(self) -> None: ...


class _Displays:
    """What redraws itself on the terminal."""

    def __init__(self) -> None:
        self._lock, self._is_paused = threading.Lock(), False
        self._all: list[Display] = []

    @contextlib.contextmanager
    def shown(self, display: Display) -> Iterator[None]:
        """Except while a question waits for its answer."""
        with self._lock:
            self._all.append(display)
            if not self._is_paused:
                display.start()
        try:
            yield
        finally:
            with self._lock:
                self._all.remove(display)
                display.stop()

    def pause(self, *, is_paused: bool) -> None:
        with self._lock:
            self._is_paused = is_paused
            for display in self._all:
                (display.stop if is_paused else display.start)()


DISPLAYS = _Displays()


def ssh_environment() -> dict[str, str]:
    """Starts the one thread that asks ssh's questions, and returns the variables that send them there.

    There are none without a terminal, or if the user has set them.
    """
    if os.environ.get("SSH_ASKPASS_REQUIRE"):
        return {}
    try:
        terminal = os.open("/dev/tty", os.O_RDWR)
        folder = tempfile.TemporaryDirectory(prefix="muster-", dir="/tmp")  # a socket's path must be short
    except OSError:
        return {}
    atexit.register(folder.cleanup)
    listener, path = socket.socket(socket.AF_UNIX), f"{folder.name}/questions"
    listener.bind(path)
    listener.listen(socket.SOMAXCONN)
    threading.Thread(target=_Asker(terminal).serve, args=[listener], daemon=True).start()
    return {
        "SSH_ASKPASS": str(Path(__file__).with_name("_askpass.sh")),
        "SSH_ASKPASS_REQUIRE": "force",
        "MUSTER_ASKPASS_PYTHON": sys.executable,
        "MUSTER_ASKPASS_SOCKET": path,
    }


class _Asker:
    def __init__(self, terminal: int) -> None:
        self._terminal = terminal
        self._decided: dict[str, bytes] = {}
        """Every ssh behind a new jump host asks about the same key."""

    def serve(self, listener: socket.socket) -> None:
        while True:
            with contextlib.suppress(OSError, termios.error), listener.accept()[0] as ssh, ssh.makefile("rb") as sent:
                kind, _, question = printable(sent.read().decode(errors="replace")).partition("\n")
                ssh.sendall(self._decided.get(question) or self._ask(kind, question))

    def _ask(self, kind: str, question: str) -> bytes:
        """`kind` is ssh's SSH_ASKPASS_PROMPT."""
        DISPLAYS.pause(is_paused=True)
        try:
            with QUESTION:
                if kind == "none":
                    os.write(self._terminal, f"{question}\n".encode())
                    return b""
                if not _YES_OR_NO.search(question):
                    return self._read(f"{question} ") if kind == "confirm" else self._read_secret(question)
                answer = self._read(question)
                while not _DECISION.fullmatch(answer):  # ssh's own second question would not name the host
                    answer = self._read("Please type yes or no: ")
                self._decided[question] = answer
                return answer
        finally:
            DISPLAYS.pause(is_paused=False)

    def _read(self, question: str) -> bytes:
        os.write(self._terminal, question.encode())
        return os.read(self._terminal, 4096)

    def _read_secret(self, question: str) -> bytes:
        modes = termios.tcgetattr(self._terminal)
        restore = functools.partial(termios.tcsetattr, self._terminal, termios.TCSANOW, list(modes))
        atexit.register(restore)  # Ctrl-C does not wait for this thread
        modes[_LOCAL_MODES] = modes[_LOCAL_MODES] & ~termios.ECHO | termios.ECHONL
        termios.tcsetattr(self._terminal, termios.TCSANOW, modes)
        try:
            return self._read(question)
        finally:
            restore()
            atexit.unregister(restore)
