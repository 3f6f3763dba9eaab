"""A task's own connection, with its `become` and `environment`, as the `Connection` of `_launch/remote.py`."""

from __future__ import annotations

import contextlib
import io
import queue
import re
import shlex
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils._job.model import Refusal
from ...module_utils._node import frames
from .duplex import Duplex, Pipes
from .logins import LINE, QUESTION
from .ssh import Ssh
from .stream import Stream
from .threads import TURN, in_thread, received

_FRAMES_AHEAD = 2
_REQUIRETTY = re.compile(r"^sudo: .*\btty\b", re.MULTILINE)


Take = Callable[[frames.Frame], object]


class TaskConnection:
    def __init__(self, action: Any, host: str) -> None:
        self._action, self._connection, self._host = action, action._connection, host
        self._ssh = Ssh(self._connection, host) if self._connection.transport == "ssh" else None
        self._wants_terminal = getattr(self._connection, "_is_tty_requested", bool)()  # ansible-core 2.18.0 lacks it
        self._has_stdin = self._passes_stdin()
        self._is_opening = False
        self._silent: threading.Event | None = None
        """The end of a command that has not answered in time."""
        for name in ("exec_command", "put_file", "fetch_file"):
            setattr(self._connection, name, TURN.given_up()(getattr(self._connection, name)))
        self.login: tuple[str, ...] = self._ssh.login if self._ssh else ()
        self.login_seconds = float(action._play_context.timeout)
        self.ssh_port = int(self._connection.get_option("port") or 22) if "ssh" in self._connection.transport else 0

    def environment(self) -> str:
        with self._errors():
            return str(self._action._compute_environment_string())

    @property
    def streams(self) -> bool:
        return self._ssh is not None and self._has_stdin

    @property
    def copies(self) -> bool:
        """Ansible's own transfer ignores `become`, and over ssh it takes what start-up files print for content."""
        return not (self._ssh or self._connection.become)

    @property
    def converses(self) -> bool:
        """Whether `open` can be used."""
        return self._has_stdin and self._connection.transport in ("ssh", "local")

    def open(self, perform: Callable[[], object]) -> Pipes:
        """`perform` runs an operation that begins a conversation, or else raises."""
        self._is_opening = True
        try:
            perform()
        except Pipes as pipes:
            return pipes
        finally:
            self._is_opening = False
        raise AssertionError("the operation has not listened")

    def run(
        self, command: str, stdin: bytes, seconds: float | None = None, take: Take | None = None
    ) -> tuple[int, str, str]:
        """A host that is still silent gets no further command, or each would leave a thread and an ssh behind."""
        outbox, room = queue.Queue[Any](), threading.Semaphore(_FRAMES_AHEAD)
        has_left, has_ended = threading.Event(), threading.Event()

        def hand_over(frame: frames.Frame) -> None:
            with TURN.given_up():
                room.acquire()
            if has_left.is_set():
                room.release()
                raise ConnectionError("nobody reads any more")
            outbox.put(frame)

        def in_turn() -> tuple[int, str, str]:
            try:
                with TURN:
                    return self._run(command, stdin, take and hand_over)
            finally:
                has_ended.set()

        if self._silent and not self._silent.is_set():
            raise TimeoutError
        in_thread(in_turn, outbox)
        try:
            while isinstance(item := _heard(outbox, seconds), frames.Frame) and take:
                take(item)
                room.release()
        except Exception as error:
            self._silent = has_ended
            has_left.set()
            room.release()
            with TURN.given_up():
                has_ended.wait(0 if isinstance(error, TimeoutError) else seconds)
            raise
        done: tuple[int, str, str] = item
        return done

    def _run(self, command: str, stdin: bytes, take: Take | None) -> tuple[int, str, str]:
        if self._has_stdin:
            code, stdout, stderr = self._execute_for(take, command, stdin)
            # Only sudo's refusal tells that it has `requiretty`. The command has not run then.
            if stdout.strip() or not (code and self._connection.become and _REQUIRETTY.search(stderr)):
                return code, stdout, stderr
            self._has_stdin = False
        with self.upload(stdin) as path:
            file = shlex.quote(path)
            # The file is removed once it is open, unless the `become` user may not write to its folder.
            return self._execute_for(take, f"{{ rm -f {file} 2>/dev/null; {command}; }} <{file}")

    def _execute_for(self, take: Take | None, command: str, stdin: bytes | None = None) -> tuple[int, str, str]:
        if self._is_opening and stdin:
            duplex = Duplex(self._connection)
            with duplex.opening():
                code, stdout, stderr = self._execute(duplex.around(command, stdin), stdin)
            return code, stdout + duplex.stdout, stderr
        if take and self.streams:
            stream = Stream(self._connection)
            with stream.receiving(take):
                code, stdout, stderr = self._execute(command, stdin)
            return code, stdout + stream.stdout, stream.stderr + stderr
        code, stdout, stderr = self._execute(command, stdin)
        return code, frames.receive(io.BytesIO(stdout.encode(errors="replace")), take) if take else stdout, stderr

    @contextlib.contextmanager
    def upload(self, content: bytes | Path) -> Iterator[str]:
        with self._errors():
            folder = self._make_folder()
            path = f"{folder.rstrip('/')}/muster-upload"
            try:
                size = content.stat().st_size if isinstance(content, Path) else 0
                on_upload = getattr(self._connection, "on_upload", lambda _sent, _size: None)  # the command shows it
                on_upload(0, size)
                if self._ssh and not self._wants_terminal:
                    self._pipe_to(path, content, lambda sent: on_upload(min(sent, size), size))
                elif isinstance(content, Path):
                    self._action._transfer_file(str(content), path)
                else:
                    self._action._transfer_data(path, content)
                on_upload(size, size)
                self._action._fixup_perms2([folder, path], execute=False)
                yield path
            finally:
                self._action._remove_tmp_path(folder, force=True)  # despite keep_remote_files: it may hold secrets

    def download(self, path: str, into: Path) -> None:
        with self._errors():
            self._connection.fetch_file(path, str(into))

    def _make_folder(self) -> str:
        """Ansible takes the last line of a command's output for the home. A start-up file may not end its own line."""
        execute = self._action._low_level_execute_command
        self._action._low_level_execute_command = lambda command, **more: self._logged_in(
            execute, f"echo; {command}", **more
        )
        try:
            return str(self._action._make_tmp_path())
        finally:
            del self._action._low_level_execute_command

    def _pipe_to(self, path: str, content: bytes | Path, on_sent: Callable[[int], object]) -> None:
        """sftp and scp fail or hang if a start-up file prints anything, and Ansible's own pipe takes a file whole."""
        stream = Stream(self._connection)
        file = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
        with file, stream.sending(file, on_sent):
            code, _stdout, stderr = self._execute(f"umask 077; cat >{shlex.quote(path)}", b"-", sudoable=False)
        if code:
            said = (stream.stderr + stderr).strip().splitlines() or [f"it ended with {code}"]
            raise AnsibleError(f"the upload failed: {next((line for line in said if line[:4] == 'cat:'), said[-1])}")

    def _execute(self, command: str, stdin: bytes | None = None, *, sudoable: bool = True) -> tuple[int, str, str]:
        with self._errors():
            done = self._logged_in(self._action._low_level_execute_command, command, in_data=stdin, sudoable=sudoable)
        return done["rc"], done["stdout"], done["stderr"]

    def _logged_in(self, execute: Any, command: str, **more: Any) -> Any:
        return self._ssh.run(lambda: execute(command, **more)) if self._ssh else execute(command, **more)

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        """Ansible would take an unreachable host out of the play, and skip the tasks that end a half-started job."""
        try:
            yield
        except AnsibleConnectionFailure as error:
            raise ConnectionError(str(error)) from None
        except AnsibleError as error:
            remedy = "Check the connection and become settings, and the free space in ansible_remote_tmp."
            raise Refusal(str(error).strip()[:500], remedy, host=self._host) from None

    def _passes_stdin(self) -> bool:
        """Whether pipelining would work. The user's `pipelining` setting does not count, since it is off by default."""
        connection, become = self._connection, self._connection.become
        if not connection.has_pipelining or self._wants_terminal:
            return False
        if become and become.has_option("become_pass") and become.get_option("become_pass"):
            return bool(self._ssh and become.name == "sudo")  # the others read the password from a terminal
        return not become or bool(getattr(become, "pipelining", become.name != "su"))


def _heard(outbox: queue.Queue[Any], seconds: float | None) -> Any:
    """The time starts anew whenever a login waits for the user, or for its place at a jump host."""
    while True:
        with contextlib.suppress(queue.Empty):
            return received(outbox, seconds)
        if time.monotonic() - max(QUESTION.latest, LINE.latest) >= (seconds or 0):
            raise TimeoutError
