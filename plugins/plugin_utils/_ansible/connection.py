"""A task's own connection, with its `become` and `environment`, as the `Connection` of `_launch/remote.py`."""

from __future__ import annotations

import base64
import contextlib
import io
import queue
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils._job.model import Refusal
from .logins import LINE, QUESTION
from .ssh import Ssh
from .threads import TURN, in_thread, received

_MIB_UP, _MIB_DOWN = 16, 8
"""In one command."""
_SLICE = re.compile(r"muster-size\s+(\d+)(.*)muster-end", re.DOTALL)
_REQUIRETTY = re.compile(r"^sudo: .*\btty\b", re.MULTILINE)


class TaskConnection:
    def __init__(self, action: Any, host: str) -> None:
        self._action, self._connection, self._host = action, action._connection, host
        self._ssh = Ssh(self._connection, host) if self._connection.transport == "ssh" else None
        self._wants_terminal = getattr(self._connection, "_is_tty_requested", bool)()  # ansible-core 2.18.0 lacks it
        self._has_stdin = self._passes_stdin()
        self._silent: queue.Queue[Any] | None = None
        """The outbox of a command that has not answered in time."""
        for name in ("exec_command", "put_file", "fetch_file"):
            setattr(self._connection, name, TURN.given_up()(getattr(self._connection, name)))
        self.login: tuple[str, ...] = self._ssh.login if self._ssh else ()
        self.ssh_port = int(self._connection.get_option("port") or 22) if "ssh" in self._connection.transport else 0

    def environment(self) -> str:
        with self._errors():
            return str(self._action._compute_environment_string())

    def run(self, command: str, stdin: bytes, seconds: float | None = None) -> tuple[int, str, str]:
        """A host that is still silent gets no further command, or each would leave a thread and an ssh behind."""

        def in_turn() -> tuple[int, str, str]:
            with TURN:
                return self._run(command, stdin)

        if self._silent and self._silent.empty():
            raise TimeoutError
        self._silent, outbox = None, queue.Queue[Any]()
        in_thread(in_turn, outbox)
        while True:
            with contextlib.suppress(queue.Empty):
                done: tuple[int, str, str] = received(outbox, seconds)
                return done
            # The time starts anew whenever a login waits for the user, or for its place at a jump host.
            if time.monotonic() - max(QUESTION.latest, LINE.latest) >= (seconds or 0):
                self._silent = outbox
                raise TimeoutError

    def _run(self, command: str, stdin: bytes) -> tuple[int, str, str]:
        if self._has_stdin:
            code, stdout, stderr = self._execute(command, stdin)
            # Only sudo's refusal tells that it has `requiretty`. The command has not run then.
            if stdout.strip() or not (code and self._connection.become and _REQUIRETTY.search(stderr)):
                return code, stdout, stderr
            self._has_stdin = False
        with self.upload(stdin) as path:
            file = shlex.quote(path)
            # The file is removed once it is open, unless the `become` user may not write to its folder.
            return self._execute(f"{{ rm -f {file} 2>/dev/null; {command}; }} <{file}")

    @contextlib.contextmanager
    def upload(self, content: bytes | Path) -> Iterator[str]:
        with self._errors():
            folder = self._make_folder()
            path = f"{folder.rstrip('/')}/muster-upload"
            try:
                if isinstance(content, Path):
                    getattr(self._connection, "on_upload", int)(content.stat().st_size)  # the command shows it
                if self._ssh and not self._wants_terminal:
                    self._pipe_to(path, content)
                elif isinstance(content, Path):
                    self._action._transfer_file(str(content), path)
                else:
                    self._action._transfer_data(path, content)
                self._action._fixup_perms2([folder, path], execute=False)
                yield path
            finally:
                self._action._remove_tmp_path(folder, force=True)  # despite keep_remote_files: it may hold secrets

    def download(self, path: str, into: Path) -> None:
        """Ansible's own transfer ignores `become`, and over ssh it takes what start-up files print for content."""
        if not (self._ssh or self._connection.become):
            with self._errors():
                self._connection.fetch_file(path, str(into))
            return
        with into.open("wb") as file:
            into.chmod(0o600)
            size, data = self._slice(path, 0)
            file.write(data)
            while file.tell() < size:
                file.write(self._slice(path, file.tell() >> 20)[1])

    def _slice(self, path: str, from_mib: int) -> tuple[int, bytes]:
        """The file's present size, and its bytes from there."""
        read = f"dd if={shlex.quote(path)} bs={1 << 20} skip={from_mib} count={_MIB_DOWN}"
        command = f"size=$(wc -c <{shlex.quote(path)}) && echo muster-size $size && {read} | base64 && echo muster-end"
        _code, stdout, stderr = self.run(command, b"\n")
        found = _SLICE.search(stdout)
        size, data = (int(found[1]), base64.b64decode(found[2])) if found else (0, b"")
        if not found or len(data) < max(min(size - (from_mib << 20), _MIB_DOWN << 20), from_mib > 0):
            why = "it was cut short" if found else (stderr or stdout).strip().rpartition(": ")[2]
            raise Refusal(f"cannot read {path}: {why}", "Check that file.", host=self._host)
        return size, data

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

    def _pipe_to(self, path: str, content: bytes | Path) -> None:
        """sftp and scp fail or hang if a start-up file prints anything, and Ansible's own pipe takes a file whole."""
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
            while data := file.read(_MIB_UP << 20):
                # Each part goes to its own offset, so that a command which is tried again does no harm.
                write = f"umask 077; dd of={shlex.quote(path)} bs={1 << 20} seek={(file.tell() - len(data)) >> 20}"
                code, _stdout, stderr = self._execute(write, data, sudoable=False)
                if code:
                    said = [line for line in stderr.splitlines() if line.startswith("dd:")]
                    raise AnsibleError(f"the upload failed: {said[0] if said else stderr}")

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
