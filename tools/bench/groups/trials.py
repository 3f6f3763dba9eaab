"""What a series in Docker adds to a bare `docker run`, and the pause between its trials."""

import statistics
import subprocess
import time
from functools import partial
from itertools import pairwise

from tools.bench.bench import Bench
from tools.bench.table import Table, against_first
from tools.lab.dockerd import Docker, engines
from tools.lab.images import MOUNTS

_NOW = ("date", "+%s.%N")


def bare(bench: Bench, docker: Docker) -> float:
    options = ["--rm", "--init", "--network=host", "--entrypoint=", *(f"--volume={mount}" for mount in MOUNTS)]
    ssh = ["ssh", "-F", str(bench.lab.ssh_config), bench.lab.nodes()[0].name]
    began = time.time()
    said = subprocess.check_output([*ssh, "docker", "run", *options, docker.image, *_NOW], stdin=subprocess.DEVNULL)
    return float(said) - began


def series(bench: Bench, docker: Docker, launcher: str) -> dict[str, float]:
    """The trials' command only notes the time, so all that lies between two notes is the cost of starting it."""
    with bench.job(1, **docker.settings, job_launcher=launcher, job_command=_NOW) as job:
        began = time.time()
        job.play("trials", trials_count=3, trials_clear_caches=False, **job.settings).succeeds()
        job.await_end(seconds=120)
        trials = job.status()["trials"]
        commands = [float(job.nodes[0].read(trial["log"]).split()[-1]) for trial in trials]
    return {
        "to the first trial": trials[0]["started_at"] - began,
        "to its command": commands[0] - began,
        "from a trial's end to the next": max(b["started_at"] - a["ended_at"] for a, b in pairwise(trials)),
        "from a command to the next": statistics.mean(later - earlier for earlier, later in pairwise(commands)),
    }


def measure(bench: Bench) -> Table:
    with engines(bench.lab.nodes()[:1]) as docker:
        figures = bench.compare(
            {
                "`ssh NODE docker run`: to its command": partial(bare, bench, docker),
                "`trials` with torchrun": partial(series, bench, docker, "torchrun"),
                "`trials` with `job_launcher: node`": partial(series, bench, docker, "node"),
            }
        )
    return against_first("Starting trials in Docker on one node", "Seconds", figures)
