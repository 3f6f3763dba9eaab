"""Letting the master of an MPI job that is started by hand log in to its workers."""

from __future__ import annotations

from typing import Any

from ...module_utils._job import roster
from ...module_utils._node.ssh_access import Access, require_logins
from ...module_utils._operations.mpi_ssh import Collect, Collected, Grant, Revoke
from .._output.verdict import Verdict
from .crew import Crew
from .task import Task


def grant(crew: Crew) -> Verdict:
    def admit(task: Task) -> bool:
        file, lifetime = map(task.variables.read, ("mpi_ssh_authorized_keys", "mpi_ssh_lifetime"))
        key = nodes[members[0].host].public_key
        return task.remote.perform(Grant(task.target, members, key, file, lifetime, task.check_mode))

    nodes = crew.ask(lambda task: _collect(task, is_master=task.host == crew.hosts[0]))
    if len(nodes) < len(crew.hosts):
        return _verdict(crew, changed=False)
    members = roster.make([node.hello for node in nodes.values()]).members
    require_logins(members)
    changed = any(crew.ask(admit).values()) or any(node.changed for node in nodes.values())
    # The workers' daemons never call the agent, but die unless they find one of the list.
    agent = f"{Access(members[0].login.folder).client}:ssh"
    return _verdict(crew, changed=changed, agent=agent, addresses=[member.address for member in members])


def _collect(task: Task, *, is_master: bool) -> Collected:
    network, port = task.variables.read("job_network") or "", task.variables.read("mpi_ssh_port") or 0
    return task.remote.perform(Collect(task.target, network, port, task.remote.ssh_port, is_master, task.check_mode))


def revoke(crew: Crew) -> Verdict:
    removed = crew.ask(lambda task: task.remote.perform(Revoke(task.target, task.check_mode)))
    return _verdict(crew, changed=any(removed.values()))


def _verdict(crew: Crew, *, changed: bool, **returned: Any) -> Verdict:
    error = "\n".join(str(answer.problem) for answer in crew.answers if answer.problem)
    return Verdict({}, "", error, changed=changed, returned=returned)
