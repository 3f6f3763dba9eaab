"""Two users launch jobs of mixed sizes in the lab, while some are stopped and some keepers are killed."""

import contextlib
import random
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.lab.engine import LabError
from tools.lab.job import PROGRAMS, STATE, Job
from tools.lab.lab import Lab
from tools.lab.waiting import until
from tools.sharing import checker

_NODES = 3
_DISTURBED = 0.12


class User:
    def __init__(self, lab: Lab, account: str, seed: str) -> None:
        self.job, self._random = Job(lab, _NODES, user=account), random.Random(seed)
        self.launched: list[checker.Job] = []
        self._source = self.job.controller.folder / "source"
        shutil.copytree(PROGRAMS / "stand_in", self._source)
        shutil.copy(Path(__file__).with_name("rank.sh"), self._source)

    def launch(self, count: int) -> None:
        for number in range(count):
            time.sleep(self._random.expovariate(2))
            hosts = self._random.sample([node.name for node in self.job.nodes], self._random.randint(1, _NODES))
            size = self._random.randint(1, len(hosts)), self._random.randint(1, 2)
            job = checker.Job(f"{self.job.name}-{number}", tuple(hosts), *size, asked=time.time())
            self.job.launch(
                ["rank.sh", str(self._random.randint(0, 50))],
                job_name=job.name,
                job_source=str(self._source),
                job_hosts=hosts,
                job_launcher="node",
                job_queue=True,
                job_nodes=job.nodes,
                job_gpus_per_node=job.gpus,
                job_setup=['export PATH="$MUSTER_SOURCE:$PATH"'],
            ).succeeds()
            job.accepted = time.time()
            self.launched.append(job)
            print(f"{job.name}: {job.nodes} of {', '.join(hosts)}, {job.gpus} GPUs on each", file=sys.stderr)
            if self._random.random() < _DISTURBED:
                self._disturb(self._random.choice(self.launched[-3:]))

    def _disturb(self, job: checker.Job) -> None:
        job.is_disturbed = True
        if self._random.random() < 0.5:
            self.job.play("stop", job_name=job.name).succeeds()
            return
        node = self._random.choice([node for node in self.job.nodes if node.name in job.hosts])
        titles = [f"muster.train {role} {job.name}" for role in ("keeper", "agent")]
        node.kill([each for each in self.job.processes(node) if each.command in titles])

    def collect(self) -> None:
        with contextlib.suppress(TimeoutError):  # the checker names what still waits
            until(lambda: not self.job.processes(), 60 + 10 * len(self.launched))
        listed = self.job.play("status", job_name=None, status_limit=100_000).succeeds().result["jobs"]
        states, jobs = {each["name"]: each["state"] for each in listed}, {job.name: job for job in self.launched}
        script = 'cd "$1"; for f in *; do echo "$f" $(head -n 2 "$f") $(tail -n 1 "$f"); done'
        for name, host, gpus, _pid, *times in map(
            str.split, self.job.nodes[0].run(script, self.job.output_dir).splitlines()
        ):
            if len(times) == 3:  # else it was ended as it began
                jobs[name].uses.append(checker.Use(host, tuple(gpus.split(",")), *map(float, times)))
        for job in self.launched:
            job.state = states.get(job.name, "")

    def close(self) -> None:
        self.job.close()
        for node in self.job.nodes:
            with contextlib.suppress(LabError):
                node.run(f'rm -rf {STATE}/jobs/"$1"-* "$2"', self.job.name, self.job.output_dir)


def run(lab: Lab, count: int, seed: int) -> list[checker.Job]:
    with contextlib.ExitStack() as held, ThreadPoolExecutor() as pool:
        users = [
            held.enter_context(contextlib.closing(User(lab, account, f"{seed} {account}")))
            for account in ("trainer", "roamer")
        ]
        list(pool.map(lambda user: user.launch(count // 2), users))
        list(pool.map(User.collect, users))
        return [job for user in users for job in user.launched]
