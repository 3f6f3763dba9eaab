"""Runs one command of the user's where the job's ranks run, and talks about it on standard input and output.

The command ends with the conversation, and with the attempt. Each `exec` starts this anew, so it imports little.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import queue
import select
import shutil
import signal
import struct
import subprocess
import termios
from functools import partial

from .._job.masking import Masker
from .._keeper.ranks.shim import PR_SET_CHILD_SUBREAPER, exit_code, first_environ
from .wire import CHUNK, STDERR, STDIN, STDOUT, Wire, in_background, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_GRACE_SECONDS = 2
_MOST_IN_A_PIPE = 1 << 20
_NOT_RUNNABLE, _NOT_FOUND = 126, 127


class Guest:
    def __init__(self, wire: Wire, request: Any, environ: dict[str, str]) -> None:
        self._wire, self._request, self._environ = wire, request, environ
        self._ends: queue.SimpleQueue[str] = queue.SimpleQueue()
        """Why the command has to end. Empty if it has done so."""
        self._has_ended, self._bell = os.pipe()
        self._terminal = -1

    def run(self) -> None:
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, lambda *_arguments: self._ends.put("was ended with the job's attempt"))
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._wire.send(ready=True)
        argv = self._argv()
        try:
            process, given, outputs = self._start(argv)
        except OSError as error:
            hint = ". No shell reads the command: for one, put sh -c before it" * (" " in argv[0])
            code = _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
            self._wire.send(exit=code, why=f"could not be started: {error.filename}: {error.strerror}{hint}")
            return
        in_background(self._listen)
        in_background(self._pass_input, given)
        waiter = in_background(self._report_exit, process)
        feeds = [in_background(self._pass_output, stream, fd) for stream, fd in outputs.items()]
        why = self._await_end()
        if why or self._request["leaves_nothing"]:
            _end_descendants()
        if why:
            signal.alarm(2 * _GRACE_SECONDS)  # a reader that is stuck must not hold up a restart
        os.close(self._bell)
        for thread in (waiter, *feeds):
            thread.join()
        self._wire.send(exit=process.returncode, why=why)

    def _argv(self) -> list[str]:
        words: list[str] = self._request["argv"]
        if not words:
            # A start-up file could put another Python before the job's.
            bash = shutil.which("bash", path=self._environ.get("PATH"))
            self._environ.pop("PROMPT_COMMAND", None)  # Apptainer's would replace the prompt
            self._environ["PS1"] = f"({self._environ['MUSTER_JOB']}) {self._request['host']}" + (
                r":\W\$ " if bash else "$ "
            )
            return [bash, "--norc"] if bash else ["/bin/sh"]
        if any("@{" in word for word in words):
            from .._job.placeholders import expand  # noqa: PLC0415 - see the top

            masks = self._request["masks"]
            values = {name: value for name, value in self._environ.items() if value not in masks}
            words = [expand(word, values, "exec_command") for word in words]
        is_script = words[0].endswith(".py") and os.path.isfile(os.path.join(self._environ["PWD"], words[0]))
        return ["python3", *words] if is_script else words

    def _start(self, argv: list[str]) -> tuple[subprocess.Popen[Any], int, dict[int, int]]:
        """The process, our end of its input, and those of its outputs."""
        terminal = self._request.get("terminal")
        start = partial(subprocess.Popen, argv, cwd=self._environ["PWD"], start_new_session=True)
        if terminal:
            self._terminal, theirs = os.openpty()
            self._resize(terminal["size"])
            control = partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0)
            environ = {**self._environ, "TERM": terminal["kind"]}
            process = start(stdin=theirs, stdout=theirs, stderr=theirs, env=environ, preexec_fn=control)
            return process, self._terminal, {STDOUT: self._terminal, STDERR: os.open(os.devnull, os.O_RDONLY)}
        (stdin, given), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        process = start(stdin=stdin, stdout=stdout, stderr=stderr, env=self._environ)
        for fd in (stdin, stdout, stderr):
            os.close(fd)
        return process, given, {STDOUT: output, STDERR: errors}

    def _resize(self, size: list[int]) -> None:
        fcntl.ioctl(self._terminal, termios.TIOCSWINSZ, struct.pack("4H", *size, 0, 0))

    def _listen(self) -> None:
        for message in iter(self._wire.receive, None):
            self._resize(message["size"])
        self._ends.put("was left by its caller")

    def _report_exit(self, process: subprocess.Popen[bytes]) -> None:
        """It also collects the orphans that this process adopts."""
        while (ended := os.wait())[0] != process.pid:
            pass
        process.returncode = exit_code(ended[1])
        self._ends.put("")

    def _pass_output(self, stream: int, fd: int) -> None:
        """A command whose reader has gone gets SIGPIPE, as in any pipe."""
        self._wire.feed(stream, self._reader(fd))
        if fd != self._terminal:
            os.close(fd)

    def _pass_input(self, given: int) -> None:
        self._wire.drain(STDIN, partial(write_all, given))
        if given != self._terminal:
            os.close(given)

    def _reader(self, fd: int) -> Any:
        """It stops soon after the command, whatever that has left running. On a terminal, a mask would delay keys."""
        masker, left = Masker(() if self._terminal >= 0 else self._request["masks"]), _MOST_IN_A_PIPE

        def read() -> bytes:
            nonlocal left
            while left > 0 and fd in (ready := select.select([fd, self._has_ended], [], [])[0]):
                data = os.read(fd, CHUNK)
                left = left - len(data) * (self._has_ended in ready) if data else 0
                if shown := masker.feed(data):
                    return shown
            left = 0
            return masker.finish()

        return read

    def _await_end(self) -> str:
        seconds = self._request.get("seconds")
        try:
            return self._ends.get(timeout=seconds)
        except queue.Empty:
            return f"was ended after {seconds:g} s (exec_timeout)"


def _end_descendants() -> None:
    """As when a terminal hangs up, and then by force."""
    from .._node import processes  # noqa: PLC0415 - see the top

    def find() -> list[processes.Process]:
        return processes.descendants(os.getpid())

    processes.send([process.id for process in find()], signal.SIGHUP, signal.SIGTERM, signal.SIGCONT)
    processes.wait_until(lambda: not find(), _GRACE_SECONDS)
    processes.kill_all(find, _GRACE_SECONDS)


def main() -> None:
    wire = Wire(0, 1)
    request = wire.receive()
    try:
        Guest(wire, request, {**first_environ(), **request["environ"]}).run()
    except Exception as error:  # noqa: BLE001 - such as a Refusal, whose import would slow every start
        wire.send(exit=_NOT_RUNNABLE, why=f"could not be started: {error}")
    os._exit(0)
