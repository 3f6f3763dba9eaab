"""Takes the pipes of a running command away from Ansible, for a conversation in both directions.

As in `stream.py`, Ansible logs in and gives the passwords. Once the node listens, an exception unwinds Ansible's code.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator
from typing import Any

from ...module_utils._inside.wire import BEGINS, CHUNK, CONVERSATION_FD, write_all

_ENDING_SECONDS = 5


class Pipes(BaseException):
    """No `Exception`, since Ansible would run the command again after one."""

    def __init__(self, process: Any) -> None:
        self._process = process
        self.source, self.sink = os.dup(process.stdout.fileno()), os.dup(process.stdin.fileno())
        for pipe in (process.stdin, process.stdout, process.stderr):
            pipe.close()

    def close(self) -> None:
        """The node sees its input end. Other threads may still use the numbers, so those stay taken."""
        with open(os.devnull, "r+b") as nothing:
            os.dup2(nothing.fileno(), self.sink, inheritable=False)
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_ENDING_SECONDS)


class Duplex:
    """One command's. If that ends before it listens, the caller adds `stdout` to what Ansible has read."""

    def __init__(self, connection: Any) -> None:
        self._connection, self.stdout = connection, ""

    @staticmethod
    def around(command: str, stdin: bytes) -> str:
        """The command's input ends after these bytes, and it finds the rest on another descriptor."""
        return f"{{ head -c {len(stdin)} | {{ {command}; }}; }} {CONVERSATION_FD}<&0"

    @contextlib.contextmanager
    def opening(self) -> Iterator[None]:
        is_ssh = self._connection.transport == "ssh"
        name, ours = ("_send_initial_data", self._take_over) if is_ssh else ("exec_command", self._run_locally)
        attributes = vars(self._connection)
        before = {name: attributes[name]} if name in attributes else {}
        attributes[name] = ours
        try:
            yield
        finally:
            del attributes[name]
            attributes.update(before)

    def _take_over(self, stdin: Any, data: bytes, process: Any) -> None:
        output, said = process.stdout.fileno(), b""
        with contextlib.suppress(BrokenPipeError):  # the exit code tells why
            write_all(stdin.fileno(), data)
        os.set_blocking(output, True)
        while chunk := os.read(output, CHUNK):
            said += chunk
            if BEGINS in said:
                raise Pipes(process)
        self.stdout = said.decode(errors="replace")

    def _run_locally(self, command: str, in_data: bytes, **_options: object) -> tuple[int, bytes, bytes]:
        pipe = subprocess.PIPE
        process = subprocess.Popen(["/bin/sh", "-c", command], stdin=pipe, stdout=pipe, stderr=pipe, process_group=0)
        self._take_over(process.stdin, in_data, process)
        _stdout, stderr = process.communicate()
        return process.returncode, b"", stderr
