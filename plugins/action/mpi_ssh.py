"""Lets the master of an MPI job that is started by hand log in to its workers."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.model import Member, Refusal
from ..module_utils._node.ssh_access import Access
from ..module_utils._operations.base import Target
from ..module_utils._operations.mpi_ssh import Collect, Grant, Revoke
from ..plugin_utils._engines.mpirun import require_logins
from ..plugin_utils._launch import network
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
    probe = task.remote.perform(Collect(target, read("job_network") or "", *ports, is_master, task.check_mode))
    task.tell(probe=probe)
    return {"changed": probe.facts["changed"]}


def _grant(task: Task, target: Target, keys_file: str, lifetime: float) -> dict[str, Any]:
    probes = [answer.probe for answer in task.registered() if answer.probe]
    collected = [probe.view.host for probe in probes]
    for host in task.task_vars["ansible_play_hosts_all"]:
        if host not in collected:
            raise Refusal("its host keys were not collected", "Run the module with state=collected first.", host=host)
    members = tuple(
        Member(probe.view.host, address.ip, address.interface, probe.procs, login=probe.login)
        for probe, address in zip(probes, network.choose(probes), strict=True)
    )
    require_logins(members)
    grant = Grant(target, members, probes[0].facts["public_key"], keys_file, lifetime, task.check_mode)
    return {
        "changed": task.remote.perform(grant),
        # The workers' daemons never call the agent, but die unless they find one of the list.
        "agent": f"{Access(members[0].login.folder).client}:ssh",
        "addresses": [member.address for member in members],
    }
