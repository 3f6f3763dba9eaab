"""Performs operations on a task's host, over the task's own connection."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from ...module_utils._bootstrap import REPLY_MARK
from ...module_utils._job.codec import decode
from ...module_utils._job.model import Cause, Refusal
from ...module_utils._operations.base import Operation
from ...module_utils._operations.source import Archive
from .._source.source import Source
from .._variables import convert
from .._variables.reader import Variables
from .node_code import BOOTSTRAP, PACKED_CODE

R = TypeVar("R")

# The system's own first: a name on the PATH may be a version manager's stub, or lie in a venv that gets rebuilt.
_FIND_PYTHON = (
    "for p in " + " ".join(f"/usr/bin/python3.{minor}" for minor in range(16, 7, -1)) + " python3; do "
    'command -v "$p" >/dev/null && break; done; '
)
_KEEPALIVE = "-o ServerAliveInterval=3 -o ServerAliveCountMax=4"


class UnreachableError(Refusal):
    def __init__(self, host: str, why: str) -> None:
        said = [line.strip() for line in why.splitlines() if line.strip() and not line.startswith("debug")]
        last = (said or ["no answer"])[-1].rpartition("Make sure this host can be reached over ssh: ")[2]
        remedy = "Check that it is up and that ssh reaches it, or leave it out with --limit."
        super().__init__(f"the node is unreachable ({last.rstrip('.') or 'no answer'})", remedy, host=host)


class Remote:
    def __init__(self, action: ActionBase, variables: Variables, host: str) -> None:
        self._action: Any = action
        self._connection: Any = self._action._connection
        self._host = host
        python: str = variables.get("ansible_python_interpreter", convert.text, "auto")
        self._find = _FIND_PYTHON if python.startswith("auto") else ""
        self._python = '"$p"' if self._find else python
        self.login = self._ssh_command() if self._connection.transport == "ssh" else ()
        if self.login:
            self._watch_connection()

    @property
    def ssh_port(self) -> int:
        """0 where the connection is not by ssh."""
        return int(self._connection.get_option("port") or 22) if "ssh" in self._connection.transport else 0

    def perform(self, operation: Operation[R]) -> R:
        """Request, secrets and code all go by standard input, so none is on a command line or a disk."""
        sent = BOOTSTRAP + PACKED_CODE + json.dumps(operation.request()).encode()
        program = shlex.quote(f"import sys; exec(sys.stdin.buffer.read({len(BOOTSTRAP)}))")
        command = f"{self._find}{self._action._compute_environment_string()} {self._python} -IS -Xutf8 -c {program}"
        done = self._connected(lambda: self._action._low_level_execute_command(command, in_data=sent))
        _noise, mark, text = f"\n{done['stdout']}".rpartition(REPLY_MARK)
        if not mark:
            raise self._no_reply(done)
        reply = json.JSONDecoder().raw_decode(text)[0]
        if "\\ud" in text:  # bytes that are not UTF-8, which Ansible refuses in a result
            reply = json.loads(json.dumps(reply, ensure_ascii=False).encode(errors="replace"))
        if "cause" in reply:
            cause = decode(Cause, reply["cause"])
            raise Refusal(cause.summary, cause.remedy, host=self._host, detail=cause.detail)
        return operation.read_reply(reply["reply"])

    def perform_with_source(self, source: Source | None, operation: Any) -> Any:
        """For an operation with an `archive`, whose reply has `needs_source`."""
        if source and source.is_small:
            operation = replace(operation, archive=Archive(base64.b64encode(source.archive().read_bytes()).decode()))
        reply = self.perform(operation)
        if not (source and reply.needs_source):
            return reply
        archive = source.archive()
        try:
            path = self._connected(lambda: self._send(archive))
            return self.perform(replace(operation, archive=Archive(path=path)))
        finally:
            self._connected(lambda: self._action._remove_tmp_path(self._connection._shell.tmpdir))

    def fetch(self, path: str, into: Path) -> None:
        """The file appears whole or not at all, and is private like its original."""
        draft = into.with_name(f".{into.name}.{os.getpid()}")
        try:
            self._connected(lambda: self._connection.fetch_file(path, str(draft)))
            draft.chmod(0o600)
            draft.replace(into)
        finally:
            draft.unlink(missing_ok=True)

    def _send(self, archive: Path) -> str:
        folder = self._connection._shell.tmpdir or self._action._make_tmp_path()
        path = f"{folder.rstrip('/')}/source.tar.gz"
        self._action._transfer_file(str(archive), path)
        self._action._fixup_perms2([folder, path], execute=False)
        return path

    def _connected(self, work: Callable[[], R]) -> R:
        """An unreachable host would leave the play, and with it the tasks that end a half-started job."""
        try:
            return work()
        except AnsibleConnectionFailure as error:
            raise UnreachableError(self._host, str(error)) from None
        except AnsibleError as error:
            remedy = "Check the connection and become settings, and the free space in ansible_remote_tmp."
            raise Refusal(str(error).strip()[:500], remedy, host=self._host) from None

    def _no_reply(self, done: dict[str, Any]) -> Refusal:
        said = (done["stderr"].strip() or done["stdout"].strip())[-4000:]
        last = said.splitlines()[-1] if said else f"it ended with {done['rc']}"
        if done["rc"] == 255 and self.login:
            return UnreachableError(self._host, said)
        remedy = "A node needs Python 3.8 or later: install it, or set ansible_python_interpreter."
        if "Traceback" in said:
            remedy = "This is a fault in muster.train. Please report it with the lines below."
        return Refusal(f"Python gave no answer: {last}", remedy, host=self._host, detail=said)

    def _ssh_command(self) -> tuple[str, ...]:
        option = self._connection.get_option
        words = ["ssh", *shlex.split(option("ssh_common_args") or ""), *shlex.split(option("ssh_extra_args") or "")]
        for flag, name in (("-p", "port"), ("-i", "private_key_file")):
            words += [flag, str(option(name))] if option(name) else []
        host = option("host") or self._host
        return (*map(str, words), f"{option('remote_user')}@{host}" if option("remote_user") else str(host))

    def _watch_connection(self) -> None:
        """A kept connection to a node that lost power never ends by itself, unless it was opened with keepalives."""
        connection = self._connection
        extra = connection.get_option("ssh_extra_args") or ""
        if _KEEPALIVE in extra:
            self.login = tuple(shlex.split(shlex.join(self.login).replace(f" {_KEEPALIVE}", "")))
            return
        connection.set_option("ssh_extra_args", f"{extra} {_KEEPALIVE}")
        if not connection.get_option("control_path"):
            name = hashlib.sha256(shlex.join(self.login).encode()).hexdigest()[:10]
            connection.set_option("control_path", f"%(directory)s/{name}")
