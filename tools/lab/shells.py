"""Commands in a container, through a `docker exec` that stays open. A new one costs 60 ms of processor time."""

import atexit
import contextlib
import json
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

from tools.lab.engine import LabError

_EXECUTOR = Path(__file__).with_name("executor.py").read_text()


class _Shell:
    def __init__(self, container: str) -> None:
        argv = ["docker", "exec", "--interactive", container, "python3", "-ISc", "exec(eval(input()))"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True)
        self._send(ascii(_EXECUTOR))

    def ask(self, **request: object) -> Any:
        assert self._process.stdout
        self._send(json.dumps(request))
        line = self._process.stdout.readline()
        try:
            return json.loads(line)
        except ValueError:
            self.close()
            raise LabError(f"`docker exec` ended: {line}") from None

    def answers(self) -> bool:
        try:
            self.ask()
        except LabError:
            return False
        return True

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._process.communicate("\n")  # Docker does not always pass on the end of the input.

    def _send(self, line: str) -> None:
        with contextlib.suppress(BrokenPipeError):
            print(line, file=self._process.stdin, flush=True)


_idle: defaultdict[str, list[_Shell]] = defaultdict(list)
"""By container. A thread takes a shell out while it uses it."""


def _take(container: str) -> _Shell | None:
    """An idle shell that still works. One ends whenever its container does."""
    with contextlib.suppress(IndexError):
        while not (shell := _idle[container].pop()).answers():
            pass
        return shell
    return None


def is_open(container: str) -> bool:
    """Whether an idle shell answers, which proves that the container runs."""
    if shell := _take(container):
        _idle[container].append(shell)
    return shell is not None


def run(container: str, argv: list[str], user: str, stdin: str) -> str:
    """Return the command's output. One that fails raises LabError."""
    shell = _take(container) or _Shell(container)
    code, output, errors = shell.ask(argv=argv, user=user, stdin=stdin)
    _idle[container].append(shell)
    if code:
        raise LabError(f"{container}: `{' '.join(argv)}` exited with {code}: {errors}{output}")
    return str(output)


@atexit.register
def _close_all() -> None:
    for shells in _idle.values():
        for shell in shells:
            shell.close()
