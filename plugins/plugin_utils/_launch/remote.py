"""Performs operations on one host. Plain Python: it reaches the host through any `Connection`."""

from __future__ import annotations

import base64
import contextlib
import json
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from ...module_utils._bootstrap import NEEDS_CODE, REPLY_MARK
from ...module_utils._job.codec import decode
from ...module_utils._job.model import Cause, Refusal
from ...module_utils._job.source import SourceNeededError
from ...module_utils._node.frames import Frame
from ...module_utils._operations.base import Operation
from ...module_utils._operations.source import Archive
from .._source.source import Source
from .node_code import BOOTSTRAP, standard_input

R = TypeVar("R")
Take = Callable[[Frame], object]
Bring = Callable[[Path], contextlib.AbstractContextManager[str]]

_ANSWER_SECONDS = 30
"""For starting Python and reading the job's files."""
_SLURM_SECONDS = 200
"""A login node's answer may take two of Slurm's commands."""
# The system's own first: a name on the PATH may be a version manager's stub, or lie in a venv that gets rebuilt.
_FIND_PYTHON = (
    "for p in " + " ".join(f"/usr/bin/python3.{minor}" for minor in range(16, 7, -1)) + " python3; do "
    'command -v "$p" >/dev/null && break; done; '
)


class Connection(Protocol):
    """A method raises ConnectionError if the host cannot be reached, and Refusal for any other failure."""

    login: tuple[str, ...]
    """The ssh command that reaches the host. Empty for other connections."""
    ssh_port: int
    """0 where the connection is not by ssh."""
    login_seconds: float
    """Ansible's `timeout`."""

    def environment(self) -> str:
        """`NAME=value` words for a shell, to put before a program."""

    @property
    def streams(self) -> bool:
        """Whether frames arrive as they are sent, and may hold any bytes."""

    @property
    def copies(self) -> bool:
        """Whether `download` can be used."""

    def run(self, command: str, stdin: bytes, seconds: float | None, take: Take | None) -> tuple[int, str, str]:
        """The exit code, standard output and standard error of a command for `sh`.

        `take` gets the frames in the output. Raises TimeoutError after so many seconds without a frame or an end.
        """

    def upload(self, content: Path) -> contextlib.AbstractContextManager[str]:
        """The path of a private copy on the host, which is removed afterwards."""

    def download(self, path: str, into: Path) -> None:
        """Copy a file from the host."""


class UnreachableError(Refusal):
    def __init__(self, host: str, why: str) -> None:
        said = [line.strip() for line in why.splitlines() if line.strip() and not line.startswith("debug")]
        last = (said or ["no answer"])[-1].rpartition("Make sure this host can be reached over ssh: ")[2]
        remedy = "Check that it is up and that ssh reaches it, or leave it out with --limit."
        if "Host key verification failed" in why:
            remedy = "Log in to it once with ssh, which shows its key or says what is wrong with it."
        super().__init__(f"the node is unreachable ({last.rstrip('.') or 'no answer'})", remedy, host=host)


class Remote:
    def __init__(
        self, connection: Connection, host: str, python: str = "auto", patience: float = 0, *, asks_slurm: bool = False
    ) -> None:
        """`patience` takes the place of each operation's own deadline."""
        self._patience, self._slack = patience, connection.login_seconds + _ANSWER_SECONDS + _SLURM_SECONDS * asks_slurm
        self._connection, self._host = connection, host
        self._find = _FIND_PYTHON if python.startswith("auto") else ""
        self._python = '"$p"' if self._find else python
        self._cache_misses = 0
        """After the second, the node evidently cannot keep the code, and gets it with each request."""
        self.login, self.ssh_port = connection.login, connection.ssh_port

    @property
    def streams(self) -> bool:
        return self._connection.streams

    @property
    def copies(self) -> bool:
        return self._connection.copies

    def perform(self, operation: Operation[R], lasts: float | None = None, take: Take | None = None) -> R:
        """The code and the request, with its secrets, are Python's standard input, so no command line shows them.

        `lasts` is for an operation that cannot know by itself how long it may take. `take` gets its frames.
        """
        lasts = operation.lasts if lasts is None else lasts
        seconds = self._patience or (None if lasts is None else lasts + self._slack)
        request = {**operation.request(), "seconds": seconds}
        reply = self._ask(standard_input(request, with_code=self._cache_misses > 1), seconds, take)
        if NEEDS_CODE in reply:
            self._cache_misses += 1
            reply = self._ask(standard_input(request, with_code=True), seconds, take)
        if "cause" in reply:
            cause = decode(Cause, reply["cause"])
            raise Refusal(cause.summary, cause.remedy, host=self._host, detail=cause.detail)
        if "held" in reply:
            raise SourceNeededError(reply["held"])
        return operation.read_reply(reply["reply"])

    def _ask(self, sent: bytes, seconds: float | None, take: Take | None) -> Any:
        program = shlex.quote(f"import sys; exec(sys.stdin.buffer.read({len(BOOTSTRAP)}))")
        command = f"{self._find}{self._connection.environment()} {self._python} -IS -Xutf8 -c {program}"
        try:
            with self._reachable():
                code, stdout, stderr = self._connection.run(command, sent, seconds, take)
        except TimeoutError:
            why = "; see --timeout" if self._patience else "; a filesystem may hang there"
            raise UnreachableError(self._host, f"no answer in {round(seconds or 0, 1):g} s{why}") from None
        _noise, mark, text = f"\n{stdout}".rpartition(REPLY_MARK)
        if not mark:
            raise self._no_reply(code, (stderr.strip() or stdout.strip())[-4000:])
        reply = json.JSONDecoder().raw_decode(text)[0]
        if "\\ud" in text:  # bytes that are not UTF-8, which Ansible refuses in a result
            reply = json.loads(json.dumps(reply, ensure_ascii=False).encode(errors="replace"))
        return reply

    def perform_with_source(self, source: Source | None, operation: Any, bring: Bring | None = None) -> Any:
        """For an operation with an `archive`. `bring` takes the place of `upload`."""
        if source and source.is_small:
            operation = replace(operation, archive=Archive(base64.b64encode(source.archive({}).read_bytes()).decode()))
        try:
            return self.perform(operation)
        except SourceNeededError as needed:
            if source is None:
                raise
            archive = source.archive(needed.held)
        with (bring or self.upload)(archive) as path:
            return self.perform(replace(operation, archive=Archive(path=path)))

    @contextlib.contextmanager
    def upload(self, content: Path) -> Iterator[str]:
        """The path of a private copy on the host, which is removed afterwards."""
        with self._reachable(), self._connection.upload(content) as path:
            yield path

    def copy(self, path: str, into: Path) -> None:
        """Only where the connection `copies`."""
        with self._reachable():
            self._connection.download(path, into)

    @contextlib.contextmanager
    def _reachable(self) -> Iterator[None]:
        try:
            yield
        except ConnectionError as error:
            raise UnreachableError(self._host, str(error)) from None

    def _no_reply(self, code: int, said: str) -> Refusal:
        last = said.splitlines()[-1] if said else f"it ended with {code}"
        if code == 255 and self.login:
            return UnreachableError(self._host, said)
        remedy = "A node needs Python 3.8 or later: install it, or set ansible_python_interpreter."
        if "Traceback" in said:
            remedy = "This is a fault in muster.train. Please report it with the lines below."
        return Refusal(f"Python gave no answer: {last}", remedy, host=self._host, detail=said)
