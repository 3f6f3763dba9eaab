"""Sets up Ansible's ssh plugin for our commands, whatever the user has set up for interactive logins."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shlex
import stat
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ansible.utils.path import unfrackpath

from . import logins
from .threads import TURN

T = TypeVar("T")

# These outrank ~/.ssh/config, but not the user's own options for Ansible, which come first.
_OPTIONS = (
    "ServerAliveInterval=3",  # without keepalives, a kept connection to a node that lost power never ends
    "ServerAliveCountMax=4",
    "RequestTTY=no",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ExitOnForwardFailure=no",  # the user's own login may hold the port
    "LogLevel=INFO",  # ssh's words tell a dropped login from a host that is down
    "IgnoreUnknown=*",  # the rest came with OpenSSH 8.7; a narrower pattern would replace the user's
    "SessionType=default",
    "StdinNull=no",
    "ForkAfterAuthentication=no",
)
_ADDED = "".join(f" -o {option}" for option in _OPTIONS)
_LONGEST_SOCKET = 103 - 17
"""The limit of macOS, less what ssh appends while it makes the socket."""
_SHORT_FOLDER = Path(f"/tmp/muster-ssh-{os.getuid()}")


class Ssh:
    def __init__(self, connection: Any, host: str) -> None:
        option = connection.get_option
        if connection.get_option_and_origin("ssh_args")[1] == "default":
            # With Ansible's -C, weights move at 25 MB a second. What gains from compression is sent compressed.
            connection.set_option("ssh_args", option("ssh_args").removeprefix("-C "))
        extra = (option("ssh_extra_args") or "").removesuffix(_ADDED)
        connection.set_option("ssh_extra_args", extra + _ADDED)
        words = [*shlex.split(option("ssh_common_args") or ""), *shlex.split(extra)]
        for flag, name in (("-p", "port"), ("-i", "private_key_file")):
            words += [flag, str(option(name))] if option(name) else []
        host = option("host") or host
        words.append(f"{option('remote_user')}@{host}" if option("remote_user") else host)
        self.login = ("ssh", *map(str, words))
        self._arguments = [*shlex.split(option("ssh_args") or ""), *self.login[1:]]
        # A path of our own, so that a connection which another task has opened without these options is not used.
        folder = unfrackpath(option("control_path_dir"))
        self._socket = _socket_in(folder, shlex.join(self._arguments))
        if not option("control_path"):
            connection.set_option("control_path", self._socket or "none")
        if "controlpersist" in shlex.join(self._arguments).lower():  # only then does Ansible pass a path
            self._arguments += ["-o", f'ControlPath="{option("control_path") % {"directory": folder}}"']

    def run(self, command: Callable[[], T]) -> T:
        settings = {} if os.path.exists(self._socket) else self._settings()
        socket = settings.get("controlpath", self._socket)
        is_proxied = "proxyjump" in settings or "proxycommand" in settings
        return logins.log_in(command, is_proxied=is_proxied, is_open=lambda: os.path.exists(socket))

    def _settings(self) -> dict[str, str]:
        """What ssh makes of the options and of its configuration files."""
        with TURN.given_up(), contextlib.suppress(FileNotFoundError):  # ssh_executable may be all that there is
            argv = ["ssh", "-G", *self._arguments]
            said = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout
            return dict(line.partition(" ")[::2] for line in os.fsdecode(said).splitlines())
        return {}


def _socket_in(folder: str, login: str) -> str:
    """In /tmp if ssh cannot use that folder. Empty if there is no safe place: each command then logs in anew."""
    name = hashlib.sha256(os.fsencode(login)).hexdigest()[:10]
    if len(os.fsencode(f"{folder}/{name}")) <= _LONGEST_SOCKET and not re.search(r'[%"$\\]', folder):
        return f"{folder}/{name}"
    with contextlib.suppress(OSError):
        _SHORT_FOLDER.mkdir(0o700, exist_ok=True)
        found = _SHORT_FOLDER.lstat()
        if (found.st_uid, found.st_mode & ~stat.S_ISGID) == (os.getuid(), stat.S_IFDIR | 0o700):
            return str(_SHORT_FOLDER / hashlib.sha256(os.fsencode(folder + login)).hexdigest()[:10])
    return ""
