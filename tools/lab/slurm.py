"""Debian's Slurm on the lab's nodes: the first is the login node and the controller, the others compute."""

import shlex
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from tools.lab.controller import Controller, Play
from tools.lab.job import PROGRAMS, STATE
from tools.lab.lab import Lab
from tools.lab.node import Node
from tools.lab.rack import Blade
from tools.lab.waiting import until

USER = "roamer"

# cred_expire is also how long a requeued job is held, which is two minutes by default.
_CONFIGURATION = """\
ClusterName=lab
SlurmctldHost={login.name}({login.address})
SlurmUser=root
StateSaveLocation=/var/spool/lab-slurm/state
SlurmdSpoolDir=/var/spool/lab-slurm/node
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmctldLogFile=/var/spool/lab-slurm/slurmctld.log
SlurmdLogFile=/var/spool/lab-slurm/slurmd.log
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=2
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
KillWait=10
MinJobAge=300
GresTypes=gpu
{nodes}
PartitionName=main Nodes=ALL Default=YES MaxTime=7-0 PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=off
"""
_START = """
mkdir -p /var/spool/lab-slurm/{state,node} /run/munge
printf %s "$2" >/etc/slurm/slurm.conf
echo 'Name=gpu Type=a100 File=/dev/lab-gpu[0-3]' >/etc/slurm/gres.conf
for number in 0 1 2 3; do mknod /dev/lab-gpu$number c 1 3 2>&- || [ -e /dev/lab-gpu$number ]; done
chown munge: /run/munge
runuser -u munge -- /usr/sbin/munged --force
"/usr/sbin/$1" </dev/null >/dev/null 2>&1
"""
_STOP = """
for file in /run/slurmd.pid /run/slurmctld.pid /run/munge/munged.pid; do
    pid=$(cat "$file" 2>&-) || continue
    # A node that was restarted may have given the pid to another process.
    if grep -qsxE 'slurmd|slurmctld|munged' "/proc/$pid/comm"; then
        kill -s KILL "$pid"
        while [ -e "/proc/$pid/exe" ]; do sleep 0.05; done
    fi
    rm -f "$file"
done
rm -rf /var/spool/lab-slurm /etc/slurm/slurm.conf /etc/slurm/gres.conf
# Open MPI tries a socket that a killed munged has left for two seconds at each start.
rm -f /run/munge/munge.socket.2
"""


def start_script(node: Node | Blade, login: Node | Blade, compute: Sequence[Node | Blade]) -> str:
    """What root runs on this node of the cluster."""
    lines = (f"NodeName={each.name} NodeAddr={each.address} CPUs=16 Gres=gpu:a100:4" for each in compute)
    text = _CONFIGURATION.format(login=login, nodes="\n".join(lines))
    return shlex.join(["bash", "-ec", _START, "start", "slurmctld" if node == login else "slurmd", text])


@dataclass(frozen=True)
class Cluster:
    lab: Lab
    login: Node
    compute: Sequence[Node]

    @classmethod
    def of(cls, lab: Lab) -> "Cluster":
        login, *compute = (replace(node, user=USER) for node in lab.nodes())
        return cls(lab, login, compute)

    @contextmanager
    def running(self) -> Iterator["Cluster"]:
        self.start()
        try:
            yield self
        finally:
            try:
                self.cancel_all()
            finally:
                self.stop()

    def start(self) -> None:
        self.stop()
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.start_daemons, (self.login, *self.compute)))
        until(lambda: self.login.run("sinfo -h -p main -t idle -o %D || true").strip() == str(len(self.compute)))

    def start_daemons(self, node: Node) -> None:
        node.run(start_script(node, self.login, self.compute), user="root")

    def stop(self) -> None:
        nodes = (self.login, *self.compute)
        for node in nodes:
            node.restore()
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: node.run(_STOP, user="root"), nodes))

    def admin(self, *argv: str) -> str:
        return self.login.run('"$@"', *argv, user="root")

    def queue(self, prefix: str = "") -> list[tuple[str, ...]]:
        """Name, id and state of the jobs that have not ended."""
        rows = (tuple(line.split()) for line in self.login.run("squeue -h -o '%j %i %T'").splitlines())
        return [row for row in rows if row[0].startswith(prefix)]

    def cancel_all(self, prefix: str = "") -> None:
        def none_left() -> bool:
            jobs = [job_id for _name, job_id, _state in self.queue(prefix)]
            if jobs:
                self.login.run('scancel "$@"', *jobs)
            return not jobs

        until(none_left)


class SlurmJob:
    """A job with a name of its own, whose controller reaches the login node alone."""

    def __init__(self, cluster: Cluster, **settings: Any) -> None:
        self.cluster, self.login = cluster, cluster.login
        self.name = f"job-{uuid.uuid4().hex[:8]}"
        self.output_dir = f"/shared/{self.name}"
        self.folder = f"{STATE}/jobs/{self.name}/{self.login.name}"
        self.settings = {"job_source": str(PROGRAMS), "job_output_dir": self.output_dir, **settings}
        self.controller = Controller(cluster.lab.inventory({"slurm_login": [self.login]}, {}))

    def start(self, playbook: str, *options: str, **variables: Any) -> Play:
        """A variable set to None is left out."""
        variables = {"job_name": self.name, **variables}
        return self.controller.start(playbook, options, {k: v for k, v in variables.items() if v is not None})

    def play(self, playbook: str, *options: str, **variables: Any) -> Play:
        return self.start(playbook, *options, **variables).wait()

    def submit(self, command: Any, *options: str, playbook: str = "slurm", **variables: Any) -> Play:
        return self.play(playbook, *options, **{**self.settings, "job_command": command, **variables})

    def status(self) -> Any:
        return self.play("status").succeeds().result

    def log(self, attempt: int = 1, fold: str | None = None) -> str:
        """The lines of all ranks so far."""
        folder = self.folder.replace(self.name, f"{self.name}.fold-{fold}") if fold else self.folder
        return self.login.run(f'cat "$1"/nodes/*/attempt-{attempt}/node.log 2>&- || true', folder)

    def await_log(self, text: str, attempt: int = 1, fold: str | None = None, seconds: float = 120) -> None:
        until(lambda: text in self.log(attempt, fold), seconds)

    def await_ranks(self, attempt: int = 1, fold: str | None = None) -> None:
        """Until both ranks of a job on two nodes say that they are up. Either may be the later one."""
        for rank in range(2):
            self.await_log(f"rank {rank} is up", attempt, fold)

    def queue(self) -> list[tuple[str, ...]]:
        return self.cluster.queue(self.name)

    def close(self) -> None:
        self.controller.close()
        self.cluster.cancel_all(self.name)
