"""The key of an MPI job that the user starts by hand. No keeper sees that job end, so the key expires."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from typing import Tuple

from .._job.folder import host_folder_name, jobs_dir
from .._job.model import Member
from .._job.roster import Hello
from .._node import network
from .._node.ssh_access import Access, find_login
from .base import Operation, Target


def _access(target: Target) -> Access:
    state = os.path.dirname(jobs_dir(target.state_dir))
    return Access(f"{state}/mpi_ssh/{target.name}/{host_folder_name(target.host)}")


@dataclass(frozen=True)
class Collected:
    hello: Hello
    public_key: str
    changed: bool


@dataclass(frozen=True)
class Collect(Operation[Collected]):
    """A node's addresses and host keys. The master also makes the job's key, unless it has one."""

    target: Target
    network: str
    chosen_port: int
    inventory_port: int
    is_master: bool
    check_mode: bool

    def perform(self) -> Collected:
        access = _access(self.target)
        key = access.public_key if self.is_master else ""
        is_new = self.is_master and not key
        login = find_login(access.folder, self.chosen_port, self.inventory_port)
        hello = Hello(network.candidate(self.target.host, self.network), login=login)
        return Collected(hello, access.make_key() if is_new and not self.check_mode else key, is_new)


@dataclass(frozen=True)
class Grant(Operation[bool]):
    """Returns whether the node changed."""

    target: Target
    members: Tuple[Member, ...]
    public_key: str
    keys_file: str
    lifetime: float
    check_mode: bool

    def perform(self) -> bool:
        access, master = _access(self.target), self.members[0]
        workers = [member for member in self.members if member.address != master.address]
        if self.target.host not in (master.host, *(worker.host for worker in workers)):
            return False  # it is the master's own machine
        terms = repr((self.members, self.public_key, self.keys_file, self.lifetime))
        # Renewed only once half of it has passed, so that a second run changes nothing.
        expiry = float(access.read("expiry") or 0)
        is_current = access.read("terms") == terms and expiry - time.time() > self.lifetime / 2
        if self.check_mode:
            return not is_current
        if not is_current:
            expiry = time.time() + self.lifetime
            access.write("expiry", str(expiry))
        if self.target.host == master.host:
            changed = access.introduce(master, workers)
        else:
            limit = time.strftime('expiry-time="%Y%m%d%H%M%S"', time.localtime(expiry))
            changed = access.admit(self.public_key, master, self.keys_file, limit)
        access.write("terms", terms)
        return changed or not is_current


@dataclass(frozen=True)
class Revoke(Operation[bool]):
    """Returns whether the node changed."""

    target: Target
    check_mode: bool

    def perform(self) -> bool:
        access = _access(self.target)
        found = os.path.isdir(access.folder)
        if not self.check_mode:
            access.remove()
        return found
