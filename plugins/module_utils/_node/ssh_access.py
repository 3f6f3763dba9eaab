"""A key with which one job's master reaches its workers. The private half never leaves the master."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pwd
import shutil
import subprocess
from dataclasses import dataclass
from typing import Iterable, Sequence

from .._job.folder import make_private, open_private
from .._job.model import Login, Member, Refusal
from . import authorized_keys

_SCAN_SECONDS = 10
_CLIENT = '#!/bin/sh\ncd "$(dirname "$0")" && exec ssh -F config "$@"\n'
# No keepalives: how long an outage may last is for the job's lease to say.
_OPTIONS = """\
Host *
  BatchMode yes
  ConnectTimeout 20
  IdentityFile key
  IdentitiesOnly yes
  IdentityAgent none
  PreferredAuthentications publickey
  StrictHostKeyChecking yes
  UserKnownHostsFile known_hosts
  GlobalKnownHostsFile /dev/null
  CheckHostIP no
  LogLevel ERROR
"""


def find_login(folder: str, chosen_port: int, inventory_port: int) -> Login:
    """The port at which the controller arrived is the inventory's, and is also right behind a port forwarding."""
    address, arrival = os.environ.get("SSH_CONNECTION", "").split()[2:4] or ("127.0.0.1", "0")
    port = chosen_port or (int(arrival) or inventory_port if inventory_port else 0)
    return Login(pwd.getpwuid(os.getuid()).pw_name, port, _host_keys(address, port) if port else (), folder)


def _host_keys(address: str, port: int) -> tuple[str, ...]:
    """From the running sshd, whose keys need not be those in /etc/ssh."""
    for kinds in ("ed25519", "ecdsa,rsa"):
        lines = _run("ssh-keyscan", "-T", str(_SCAN_SECONDS), "-p", str(port), "-t", kinds, address).stdout.splitlines()
        keys = sorted(" ".join(line.split()[1:3]) for line in lines if not line.startswith("#"))
        if keys:
            return tuple(keys)
    return ()


def _run(*argv: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise Refusal(f"{argv[0]} was not found", "Install OpenSSH's client there.") from None


@dataclass(frozen=True)
class Access:
    """A private folder with one node's share of it."""

    folder: str

    @property
    def client(self) -> str:
        """Takes the arguments of `ssh`, with a worker's address as the host."""
        return f"{self.folder}/muster-ssh"

    def read(self, name: str) -> str:
        with contextlib.suppress(FileNotFoundError), open(f"{self.folder}/{name}", "rb") as file:
            return os.fsdecode(file.read())
        return ""

    def write(self, name: str, text: str) -> bool:
        """Returns whether the file changed."""
        if self.read(name) == text:
            return False
        make_private(self.folder)
        with open(f"{self.folder}/{name}", "wb", opener=open_private) as file:
            file.write(os.fsencode(text))
            if text.startswith("#!"):
                os.fchmod(file.fileno(), 0o700)
        return True

    @property
    def public_key(self) -> str:
        return self.read("key.pub").strip()

    def make_key(self) -> str:
        make_private(self.folder)
        done = _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", f"{self.folder}/key")
        if done.returncode:
            raise Refusal(f"ssh-keygen failed: {done.stderr.strip()}", "Check that node's disks and OpenSSH's client.")
        return self.public_key

    def introduce(self, master: Member, workers: Iterable[Member]) -> bool:
        """On the master. Returns whether anything changed."""
        logins = {worker.address: worker.login for worker in workers}
        config = "".join(
            f'Host {address}\n  HostKeyAlias {address}\n  Port {login.port}\n  User "{login.user}"\n'
            for address, login in logins.items()
        )
        files = {
            "config": f"{config}{_OPTIONS}  BindAddress {master.address}\n",
            "known_hosts": "".join(f"{address} {key}\n" for address in logins for key in logins[address].host_keys),
            os.path.basename(self.client): _CLIENT,
        }
        changed = [name for name, text in files.items() if self.write(name, text)]
        return bool(changed)

    def admit(self, public_key: str, master: Member, keys_file: str, *options: str) -> bool:
        """On a worker. Returns whether anything changed."""
        home = pwd.getpwuid(os.getuid()).pw_dir  # sshd pays no heed to $HOME
        path = os.path.join(home, keys_file[2:] if keys_file.startswith("~/") else keys_file)
        if self.read("admitted") != path:
            self._dismiss()
        self.write("admitted", path)  # first, so that no line is ever without the note that leads to it
        limits = ",".join(("restrict", f'from="{master.address}"', *options))
        try:
            return authorized_keys.add(path, f"{limits} {public_key}", self._mark)
        except OSError as error:
            remedy = "Set mpi_ssh_authorized_keys to a file that sshd reads and that this user may write."
            raise Refusal(f"cannot add the job's key to {path}: {error.strerror}", remedy) from None

    def remove(self) -> None:
        with contextlib.suppress(PermissionError):  # then the line could not be added either
            self._dismiss()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _dismiss(self) -> None:
        if self.read("admitted"):
            authorized_keys.remove(self.read("admitted"), self._mark)

    @property
    def _mark(self) -> str:
        return f"muster-{hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:16]}"


def require_logins(members: Sequence[Member]) -> None:
    for member in members:
        if member.address != members[0].address and not member.login.host_keys:
            port = member.login.port
            raise Refusal(
                f"no sshd answers on port {port}"
                if port
                else "Ansible does not reach it by ssh, so its port is unknown",
                "Set mpi_ssh_port to the port at which the master reaches its sshd.",
                host=member.host,
            )
