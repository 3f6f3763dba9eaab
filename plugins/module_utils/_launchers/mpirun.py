"""The master's mpirun starts a daemon on each worker, and the daemons start the shims.

mpirun has one command line for all nodes, whose paths, users and interfaces may differ. So each node writes its own
scripts, `daemon` and `rank`, and the master's `agent` runs a worker's `daemon` where mpirun would call ssh.
"""

from __future__ import annotations

import os
import shlex
from dataclasses import replace
from functools import cached_property
from typing import Any, Mapping, Sequence

from .._job.environment import environment
from .._job.folder import JobFolder
from .._job.model import Cause, Launch, Login, Member, Refusal
from .._job.settings import Settings
from .._node import processes, software
from .._node.ssh_access import Access, find_login, require_logins
from .._runtimes.base import Starter
from . import open_mpi
from .base import Engine

_AGENT = "muster-agent"
_RANK_SCRIPT = "_MUSTER_RANK"
_NO_LOGIN = "muster: no login on "
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")
_FOR_THE_DAEMON = (*_SEARCH_PATHS, "HOME", "USER", "LOGNAME", "TMPDIR")
_OF_OPEN_MPI = ("OMPI_", "OPAL_", "PRTE_", "PMIX_", "HWLOC_")
_OF_APPTAINER = ("APPTAINER_", "SINGULARITY_")
# Each rank has a container of its own, whose /proc/PID/fd the others may not open.
_IN_AN_IMAGE = {"UCX_POSIX_USE_PROC_LINK": "n"}

# The arguments are a site's options for ssh, an address, and shell text: the master's paths, the daemon's name and its
# options. The site's options and the paths are dropped.
_AGENT_SCRIPT = """\
#!/bin/sh
for address; do
    case $address in
{cases}    esac
done
while [ $# -gt 1 ]; do
    case $1 in *orted | *prted) break ;; esac
    shift
done
shift
while [ $# -gt 0 ]; do
    case "$1 ${{2-}}" in
        *'mca oob_tcp_if_'??'clude' | *'mca prte_if_'??'clude') shift 2 ;;
        '--daemonize '* | ') '*) ;;
        *) command="$command $1" ;;
    esac
    shift
done
/bin/sh {client} -n "$address" "$command"
code=$?
[ $code != 255 ] || echo "{no_login}$host" >&2
exit $code
"""


class Mpirun(Engine):
    starts_early = False
    signals_ranks = True
    ends_by_itself = True
    peer_loss_codes = (14, 75)  # MPI_ERR_UNKNOWN and MPI_ERR_PROC_FAILED

    def check(self, *, check_mode: bool) -> dict[str, Any]:
        if ":" in self._access.folder:
            raise Refusal(f"mpirun cannot use {self.folder.root}, which has a colon", "Choose another job_state_dir.")
        return {**super().check(check_mode=check_mode), "open_mpi": self._mpi.version}

    @classmethod
    def check_gang(cls, facts: Sequence[Mapping[str, Any]], members: Sequence[Member]) -> None:
        versions = [each["open_mpi"] for each in facts]
        for member, version in zip(members, versions):
            if version.split(".")[:2] != versions[0].split(".")[:2]:
                summary = f"Open MPI is {version} there, but {versions[0]} on {members[0].host}"
                raise Refusal(
                    summary, "Give every node the same release, with job_venv or job_setup.", host=member.host
                )
            if ":" in member.address:
                summary = f"the job's address there is {member.address}, and mpirun's host list takes no IPv6"
                raise Refusal(summary, "Set job_network to an IPv4 subnet.", host=member.host)
        require_logins(members)

    def login(self, inventory_port: int) -> Login:
        return find_login(self._access.folder, self.plan.settings.options.get("mpi_ssh_port", 0), inventory_port)

    def equip(self) -> Launch:
        plan, access, launch = self.plan, self._access, self.plan.launch
        if not (launch.public_key and launch.public_key == access.public_key):  # a restart keeps the master's key
            access.remove()
        access.write("rank", self._rank_script())
        workers = self._daemon_hosts[1:]
        if plan.node_rank == 0:
            access.write(_AGENT, self._agent_script(workers))
            if workers:
                access.introduce(launch.master, workers)
                return replace(launch, public_key=access.public_key or access.make_key())
        elif plan.member in workers:
            access.write("daemon", self._daemon_script())
            keys_file = plan.settings.value("mpi_ssh_authorized_keys")
            access.admit(launch.public_key, launch.master, keys_file)
        return launch

    def starters(self) -> list[Starter]:
        plan = self.plan
        if plan.node_rank:
            return []
        given = plan.settings.options.get("mpirun_args", ())
        named = {word.partition("=")[0].lstrip("-") for word in given}
        # One core for each rank, Open MPI's default, would starve its threads and leave the binder no choice.
        defaults = {"map-by": "slot", "bind-to": "none"}
        # Open MPI knows its own machine only by each interface's first address.
        hosts = [plan.member.first_address or plan.member.address, *(each.address for each in self._daemon_hosts[1:])]
        counts = (sum(each.procs for each in self._at(first)) for first in self._daemon_hosts)
        slots = (f"{host}:{count}" for host, count in zip(hosts, counts))
        argv = (
            *(self._mpi.mpirun, "--host", ",".join(slots), "-np", str(plan.world_size), "--wdir", "/"),
            *(word for name, value in defaults.items() if name not in named for word in (f"--{name}", value)),
            *given,
            *("/bin/sh", "-c", f'. "${_RANK_SCRIPT}"'),
        )
        env = {
            **self._mpi_variables,
            **self._mpi.launch_settings(f"bash {_AGENT}", len(self._daemon_hosts)),
            **self._daemon_settings(),
            # Open MPI splits its agent's name at spaces. Bash finds it on the PATH, and runs it under noexec too.
            "PATH": f"{self._host_environ.get('PATH', os.defpath)}:{self._access.folder}",
        }
        return [Starter("mpirun", argv, env)]

    def processes(self) -> list[Starter]:
        """mpirun and its daemons stay on the host, and each rank enters the runtime."""
        return self.starters()

    def identify(self, inherited: Mapping[str, str]) -> tuple[int, int]:
        return int(inherited["OMPI_COMM_WORLD_RANK"]), self.plan.node_rank

    def rank_environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        plan = self.plan
        environ = environment(launcher=self._base_environ(inherited), plan=self.runtime.environ(plan))
        environ.pop(_RANK_SCRIPT, None)
        # Open MPI hands on the master's interface.
        interface, host = self._interface, self._host_environ
        handed_on = [name for name in environ if name.startswith(open_mpi.CONTROL_LISTS)]
        for name in handed_on:
            del environ[name]
        control = self._mpi.control_network(interface, host) if handed_on else {}
        has_rdma, excludes = bool(open_mpi.rdma_devices()), self._mpi.site_sets("btl_tcp_if_exclude", host)
        data = open_mpi.data_network(interface, environ, has_rdma=has_rdma, site_excludes=excludes)
        if self._daemon_hosts[1:] and not has_rdma and any(member.has_alias for member in plan.launch.members):
            data.update(self._mpi.around_aliases(environ))
        return environment(plan=environ, process={**control, **data})

    def _talks_by_first_address(self) -> bool:
        return not self.plan.environ.keys() & {"OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_btl_tcp_if_exclude"}

    def versions(self) -> dict[str, str]:
        return {**super().versions(), **({} if self.plan.settings.image else software.of_mpi(self.plan.environ))}

    def is_tidying(self) -> bool:
        pid = self._access.read("daemon.pid").strip()
        return bool(pid) and any(str(process.id.pid) == pid for process in processes.tagged(self.folder.root))

    def explain(self, cause: Cause, output: str) -> Cause:
        lines = [line.strip() for line in output.splitlines() if line.strip(" -")]
        for before, line in zip(["", *lines], lines):
            if line.startswith(_NO_LOGIN):
                summary = f"mpirun's ssh to {line[len(_NO_LOGIN) :]} failed: {before}"
                remedy = "Check that sshd there is reached over job_network; see mpi_ssh_port, mpi_ssh_authorized_keys."
                return replace(cause, summary=summary, remedy=remedy)
        if (cause.exit_code or 0) > 0 and lines:  # Open MPI puts its point first, and ends with a rule
            summary = f"mpirun exited with {cause.exit_code}: {' '.join(lines[:2])[:300]}"
            return replace(cause, summary=summary, detail="\n".join(lines[:20]))
        return cause

    @classmethod
    def release(cls, settings: Settings, folder: JobFolder) -> None:
        Access(folder.mpi).remove()

    @property
    def _access(self) -> Access:
        return Access(self.folder.mpi)

    @property
    def _interface(self) -> str:
        """Open MPI calls from the first address of `eth0`, even if it is told to use the alias `eth0:1`."""
        member = self.plan.member
        return member.interface.partition(":")[0] if member.first_address else member.interface

    @cached_property
    def _mpi(self) -> open_mpi.OpenMpi:
        return open_mpi.OpenMpi.find(self._host_environ)

    @property
    def _mpi_variables(self) -> dict[str, str]:
        return {name: value for name, value in self.plan.env.items() if name.startswith(_OF_OPEN_MPI)}

    @property
    def _host_environ(self) -> dict[str, str]:
        return environment(node=self.runtime.start_environ(self.plan), plan=self._mpi_variables)

    def _base_environ(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """The same on the master, whose shims inherit all that mpirun has, as on the workers, whose do not."""
        if self.plan.image:
            host = self._host_environ
            kept = {name: value for name, value in inherited.items() if host.get(name) != value or _for_daemon(name)}
            return environment(node=_IN_AN_IMAGE, launcher=kept)
        # Open MPI has put its own folders on the search paths.
        kept = {name: value for name, value in inherited.items() if name not in _SEARCH_PATHS}
        return environment(node=self.plan.environ, launcher=kept)

    @property
    def _daemon_hosts(self) -> list[Member]:
        """Hosts of the inventory that are one machine share the daemon of the first."""
        first: dict[str, Member] = {}
        for member in self.plan.launch.members:
            first.setdefault(member.address, member)
        return list(first.values())

    def _at(self, host: Member) -> list[Member]:
        return [member for member in self.plan.launch.members if member.address == host.address]

    def _daemon_settings(self) -> dict[str, str]:
        # One machine has no control traffic, and its job's interface is loopback, which Open MPI 5 refuses for that.
        network = self._mpi.control_network(self._interface, self._host_environ) if self._daemon_hosts[1:] else {}
        return {**network, **open_mpi.as_root(), _RANK_SCRIPT: f"{self._access.folder}/rank"}

    def _agent_script(self, workers: list[Member]) -> str:
        cases = ""
        for worker in workers:
            command = shlex.join(["exec", "/bin/sh", f"{worker.login.folder}/daemon"])
            where = f"{worker.host} ({worker.login.user}@{worker.address} port {worker.login.port})"
            cases += f"        {worker.address}) host={shlex.quote(where)} command={shlex.quote(command)}; break ;;\n"
        return _AGENT_SCRIPT.format(cases=cases, client=shlex.quote(self._access.client), no_login=_NO_LOGIN)

    def _daemon_script(self) -> str:
        kept = {name: value for name, value in self._host_environ.items() if _for_daemon(name)}
        variables = {**kept, **self._daemon_settings(), processes.TREE_VARIABLE: self.folder.root}
        words = ["env", "-i", *(f"{name}={value}" for name, value in variables.items()), self._mpi.daemon]
        return f'echo $$ >{shlex.quote(self._access.folder)}/daemon.pid\nexec {shlex.join(words)} "$@"\n'

    def _rank_script(self) -> str:
        neighbours = self._at(self.plan.member)
        place = neighbours.index(self.plan.member) + 1
        script = ""
        for following in neighbours[place : place + 1]:
            ours, theirs = sum(each.procs for each in neighbours[:place]), f"{following.login.folder}/rank"
            script += f'[ "$OMPI_COMM_WORLD_LOCAL_RANK" -lt {ours} ] || . {shlex.quote(theirs)}\n'
        shim = (*self.runtime.enter(self.plan, self.folder), *self.runtime.shim(self.plan, self.folder))
        return f"{script}exec {shlex.join(shim)}\n"


def _for_daemon(name: str) -> bool:
    """Only what it takes to start a shim is written down: the rest of the environment may hold credentials."""
    of_apptainer = name.startswith(_OF_APPTAINER) and "PASS" not in name
    return name in _FOR_THE_DAEMON or name.startswith(_OF_OPEN_MPI) or of_apptainer
