"""Using the installed `muster` command as a user would: in a project folder with a job file and an inventory."""

import contextlib
import json
import os
import pty
import select
import shutil
import subprocess
import tempfile
import termios
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import psutil

from tools.lab.controller import Controller, Play
from tools.lab.waiting import until


class Terminal:
    """A pseudo-terminal with one process on it."""

    def __init__(self, process: subprocess.Popen[bytes], fd: int) -> None:
        self._process, self._fd, self._read = process, fd, b""

    @property
    def output(self) -> str:
        with contextlib.suppress(OSError):  # once the process has gone
            while select.select([self._fd], [], [], 0)[0]:
                self._read += os.read(self._fd, 1 << 16)
        return self._read.decode(errors="replace")

    def take_lines(self) -> list[str]:
        """The whole lines since the last call, which `output` then lacks."""
        *lines, rest = self.output.split("\r\n")
        self._read = rest.encode()
        return lines

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def megabytes(self) -> float:
        """The most that the process has had resident, or 0 once it has ended."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int((status.partition("VmHWM:")[2] or "0").split()[0]) * 1024 / 1e6

    def children(self, name: str) -> list[int]:
        found = psutil.process_iter(["ppid", "name"])
        return [each.pid for each in found if each.info == {"ppid": self._process.pid, "name": name}]

    def await_text(self, text: str) -> None:
        try:
            until(lambda: not self.is_running or text in self.output)
        except TimeoutError:
            raise TimeoutError(f"No {text!r} in {self.output!r}") from None
        assert text in self.output, f"It has ended with no {text!r} in {self.output[-3000:]!r}"

    def type(self, keys: str) -> None:
        os.write(self._fd, keys.encode())

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self._fd, (rows, columns))

    @property
    def echoes(self) -> bool:
        return bool(termios.tcgetattr(self._fd)[3] & termios.ECHO)

    def wait(self) -> int:
        until(lambda: self.output is not None and not self.is_running)
        return self._process.wait()


@contextlib.contextmanager
def on_a_terminal(
    argv: Sequence[str], folder: Path, environment: Mapping[str, str], columns: int = 100, **variables: str
) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (40, columns))
    inherited = {name: value for name, value in environment.items() if name not in ("COLUMNS", "LINES")}
    process = subprocess.Popen(
        ["env", "--default-signal=INT", "setsid", "--ctty", *argv],
        cwd=folder,
        env={**inherited, "TERM": "xterm", **variables},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    try:
        yield Terminal(process, ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)


class Command:
    def __init__(self, installed: Path, controller: Controller, job: Mapping[str, Any] | None = None) -> None:
        """`installed` is the folder that has the program."""
        self._program, self._controller = str(installed / "muster"), controller
        self.environment = {name: value for name, value in controller.environment.items() if name != "NO_COLOR"}
        self.folder = Path(tempfile.mkdtemp(prefix="project-", dir=controller.folder))
        if job is not None:
            shutil.copy(controller.inventory, self.folder / "inventory.yml")
            (self.folder / "job.yml").write_text(json.dumps({k: v for k, v in job.items() if v is not None}))

    def start(self, *words: str) -> Play:
        scratch = Path(tempfile.mkdtemp(dir=self._controller.folder))
        return self._controller.watch(Play([self._program, *words], scratch, self.environment, self.folder))

    def __call__(self, *words: str) -> Play:
        return self.start(*words).wait()

    def json(self, verb: str, *words: str, status: int = 0) -> Any:
        done = subprocess.run(
            [self._program, verb, "--json", *words],
            cwd=self.folder,
            env=self.environment,
            input="",
            capture_output=True,
            text=True,
            timeout=180,
            check=False,
        )
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    def on_a_terminal(self, *words: str, columns: int = 100, **variables: str) -> AbstractContextManager[Terminal]:
        return on_a_terminal([self._program, *words], self.folder, self.environment, columns, **variables)
