"""A task's own connection, with its `become` and `environment`, as the `Connection` of `_launch/remote.py`."""

from __future__ import annotations

import contextlib
import hashlib
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from ...module_utils._job.model import Refusal

_KEEPALIVE = " -o ServerAliveInterval=3 -o ServerAliveCountMax=4"
_REQUIRETTY = re.compile(r"^sudo: .*\btty\b", re.MULTILINE)


class TaskConnection:
    def __init__(self, action: Any, host: str) -> None:
        self._action, self._connection, self._host = action, action._connection, host
        self._is_ssh = self._connection.transport == "ssh"
        self._has_stdin = self._passes_stdin()
        self.login = self._ssh_command() if self._is_ssh else ()
        self.ssh_port = int(self._connection.get_option("port") or 22) if "ssh" in self._connection.transport else 0
        if self._is_ssh:
            self._add_keepalives()

    def environment(self) -> str:
        with self._errors():
            return str(self._action._compute_environment_string())

    def run(self, command: str, stdin: bytes) -> tuple[int, str, str]:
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
            folder = self._action._make_tmp_path()
            path = f"{folder.rstrip('/')}/muster-upload"
            try:
                if isinstance(content, Path):
                    getattr(self._connection, "on_upload", int)(content.stat().st_size)  # the command shows it
                    self._action._transfer_file(str(content), path)
                else:
                    self._action._transfer_data(path, content)
                self._action._fixup_perms2([folder, path], execute=False)
                yield path
            finally:
                self._action._remove_tmp_path(folder, force=True)  # despite keep_remote_files: it may hold secrets

    def download(self, path: str, into: Path) -> None:
        with self._errors():
            self._connection.fetch_file(path, str(into))

    def _execute(self, command: str, stdin: bytes | None = None) -> tuple[int, str, str]:
        with self._errors():
            done = self._action._low_level_execute_command(command, in_data=stdin)
        return done["rc"], done["stdout"], done["stderr"]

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
        if not connection.has_pipelining or getattr(connection, "_is_tty_requested", bool)():
            return False
        if become and become.has_option("become_pass") and become.get_option("become_pass"):
            return bool(self._is_ssh and become.name == "sudo")  # the others read the password from a terminal
        return not become or bool(getattr(become, "pipelining", become.name != "su"))

    def _ssh_command(self) -> tuple[str, ...]:
        option = self._connection.get_option
        extra = (option("ssh_extra_args") or "").removesuffix(_KEEPALIVE)
        words = ["ssh", *shlex.split(option("ssh_common_args") or ""), *shlex.split(extra)]
        for flag, name in (("-p", "port"), ("-i", "private_key_file")):
            words += [flag, str(option(name))] if option(name) else []
        host = option("host") or self._host
        return (*map(str, words), f"{option('remote_user')}@{host}" if option("remote_user") else str(host))

    def _add_keepalives(self) -> None:
        """Without them, a kept connection to a node that lost power never ends.

        It gets a control path of its own, so that a connection that another task opened without them is not used.
        """
        connection = self._connection
        extra = (connection.get_option("ssh_extra_args") or "").removesuffix(_KEEPALIVE)
        connection.set_option("ssh_extra_args", extra + _KEEPALIVE)
        if not connection.get_option("control_path"):
            name = hashlib.sha256(shlex.join(self.login).encode()).hexdigest()[:10]
            connection.set_option("control_path", f"%(directory)s/{name}")
