"""The pipes of a command that Ansible's ssh plugin runs, for more bytes than fit in memory.

The plugin calls one method of its own to send a command's input, once the passwords for ssh and `become` are given.
Ours takes that method's place, so everything else about the login stays Ansible's.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import IO, Any

from ...module_utils._node import frames

_CHUNK = 1 << 20
_KEPT_OF_ERRORS = 4000


class Stream:
    """One command's. Its caller adds `stdout` and `stderr` to what Ansible has read."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._has_begun = False
        self.stdout = self.stderr = ""

    def sending(self, file: IO[bytes], on_sent: Callable[[int], object]) -> contextlib.AbstractContextManager[None]:
        """The file is the command's input. A command that is tried again gets all of it again."""

        def talk(stdin: IO[bytes], _data: bytes, process: Any) -> None:
            file.seek(0)
            with contextlib.suppress(BrokenPipeError), stdin:  # the exit code tells why
                while data := file.read(_CHUNK):
                    stdin.write(data)
                    on_sent(file.tell())
                    if file.tell() > 8 * _CHUNK:  # more than ssh holds before it has logged in
                        self._drain(process)

        return self._talking(talk)

    def receiving(self, take: Callable[[frames.Frame], object]) -> contextlib.AbstractContextManager[None]:
        """Frames are handed on as they come, so a command that has sent one is not tried again."""
        send = self._connection._send_initial_data

        def talk(stdin: IO[bytes], data: bytes, process: Any) -> None:
            def hand_on(frame: frames.Frame) -> None:
                self._has_begun = True
                self._drain(process)
                take(frame)

            if self._has_begun:
                raise ConnectionError("the connection was lost")
            send(stdin, data, process)
            os.set_blocking(process.stdout.fileno(), True)
            self.stdout = frames.receive(process.stdout, hand_on)
            os.set_blocking(process.stdout.fileno(), False)

        return self._talking(talk)

    def _drain(self, process: Any) -> None:
        """A verbose ssh would stop at a full pipe. What it says about the login is left for Ansible to read."""
        self.stderr = (self.stderr + os.fsdecode(process.stderr.read() or b""))[-_KEPT_OF_ERRORS:]

    @contextlib.contextmanager
    def _talking(self, talk: Callable[[IO[bytes], bytes, Any], None]) -> Iterator[None]:
        def talk_or_hang_up(stdin: IO[bytes], data: bytes, process: Any) -> None:
            try:
                talk(stdin, data, process)
            except BaseException:
                with contextlib.suppress(BrokenPipeError), process:
                    process.terminate()
                raise

        self._connection._send_initial_data = talk_or_hang_up
        try:
            yield
        finally:
            del self._connection._send_initial_data
