"""Lets the master of an MPI job that is started by hand log in to its workers."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job import roster
from ..module_utils._job.codec import decode, encode
from ..module_utils._job.model import Refusal
from ..module_utils._node.ssh_access import Access, require_logins
from ..module_utils._operations.base import Target
from ..module_utils._operations.mpi_ssh import Collect, Collected, Grant, Revoke
from ..plugin_utils._tasks.task import NAME, REGISTERED, Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(
            self,
            task_vars,
            _act,
            name=NAME,
            state={"type": "str", "choices": ["collected", "present", "absent"], "default": "present"},
            registered={**REGISTERED, "required": False, "default": []},
        )


def _act(task: Task) -> dict[str, Any]:
    target = Target(task.job_name("mpirun"), task.host, task.state_dir)
    if task.options["state"] == "absent":
        return {"changed": task.remote.perform(Revoke(target, task.check_mode))}
    read = task.variables.read
    keys_file, lifetime = read("mpi_ssh_authorized_keys"), read("mpi_ssh_lifetime")
    if task.options["state"] == "present":
        return _grant(task, target, keys_file, lifetime)
    ports = read("mpi_ssh_port") or 0, task.remote.ssh_port
    is_master = task.host == task.task_vars["ansible_play_hosts_all"][0]
    collected = task.remote.perform(Collect(target, read("job_network") or "", *ports, is_master, task.check_mode))
    task.tell(notes=encode(collected))
    return {"changed": collected.changed}


def _grant(task: Task, target: Target, keys_file: str, lifetime: float) -> dict[str, Any]:
    nodes = {answer.host: decode(Collected, answer.notes) for answer in task.registered() if answer.notes}
    for host in task.task_vars["ansible_play_hosts_all"]:
        if host not in nodes:
            raise Refusal("its host keys were not collected", "Run the module with state=collected first.", host=host)
    members = roster.make([node.hello for node in nodes.values()]).members
    require_logins(members)
    grant = Grant(target, members, nodes[members[0].host].public_key, keys_file, lifetime, task.check_mode)
    return {
        "changed": task.remote.perform(grant),
        # The workers' daemons never call the agent, but die unless they find one of the list.
        "agent": f"{Access(members[0].login.folder).client}:ssh",
        "addresses": [member.address for member in members],
    }
