"""From one job's end to the next one's start, beside Slurm and task-spooler; and what a waiting sweep costs."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

from tools.bench.bench import Bench, seconds
from tools.bench.groups.footprint import watch
from tools.bench.table import Table
from tools.lab.engine import docker
from tools.lab.image import SUITE
from tools.lab.job import PROGRAMS, STATE, Job
from tools.lab.slurm import Cluster
from tools.lab.waiting import until

_JOBS = 50
_SPOOLER = "/shared/tsp"
_ON_GPUS = {
    "job_source": str(PROGRAMS / "stand_in"),
    "job_setup": ['export PATH="$MUSTER_SOURCE:$PATH"'],
    "job_launcher": "node",
}
# A job of a tenth of a second that notes its start and its end. The first waits until all are in line.
_SHORT = "until [ -e {0}/go ]; do sleep 0.1; done; date +%s.%N >>{0}/times; sleep 0.1; date +%s.%N >>{0}/times"


def _gaps(bench: Bench, submit: Callable[[Job, str], None]) -> dict[str, float]:
    with bench.job(1, **_ON_GPUS) as job:
        node = job.nodes[0]
        node.run('mkdir -m 1777 "$1"; install -m 666 /dev/null "$1/times"', job.output_dir)
        submit(job, _SHORT.format(job.output_dir))
        node.write(f"{job.output_dir}/go", "")
        node.run('until [ "$(wc -l <"$1/times")" -ge "$2" ]; do sleep 2; done', job.output_dir, str(2 * _JOBS))
        times = list(map(float, node.read(f"{job.output_dir}/times").split()))
        job.await_end()
        node.run(f'rm -rf {STATE}/jobs/"$1"?*', job.name)
    gaps = [start - end for end, start in pairwise(times)][1::2]
    return {"median gap, s": statistics.median(gaps), "longest gap, s": max(gaps)}


def _queued(job: Job, script: str) -> None:
    for number in range(_JOBS):
        job.launch(["sh", "-c", script], job_name=f"{job.name}-{number}", job_queue=True).succeeds()


def _swept(job: Job, script: str) -> None:
    job.launch(["sh", "-c", script], job_sweep={"number": list(range(_JOBS))}).succeeds()


def _spooled(job: Job, script: str) -> None:
    """Its server ends after the last job."""
    lines = f'for _ in $(seq {_JOBS}); do {_SPOOLER} -n sh -c "$1"; done; {_SPOOLER} -n {_SPOOLER} -K'
    job.nodes[0].run(f"{{ {lines}; }} </dev/null >/dev/null 2>&1", script)


def _submitted(cluster: Cluster, _job: Job, script: str) -> None:
    options = "--quiet --nodelist=node2 --gpus-per-node=4 --output=/dev/null"
    cluster.login.run(f'for _ in $(seq {_JOBS}); do sbatch {options} --wrap="$1"; done', script)


def _install_spooler(bench: Bench) -> None:
    program = bench.lab.cache / "tsp"
    if not program.exists():
        with tempfile.TemporaryDirectory(dir=bench.lab.cache) as scratch:
            argv = ["mmdebstrap", "--quiet", "--variant=extract", "--include=task-spooler", SUITE, f"{scratch}/debian"]
            subprocess.run(argv, stdout=sys.stderr, check=True, umask=0o022)
            shutil.copy(Path(scratch, "debian/usr/bin/tsp"), program)
    docker("cp", program, f"{bench.lab.nodes()[0].container}:{_SPOOLER}")


def _waiting(bench: Bench, runs: int) -> dict[str, float]:
    with bench.job(4, **_ON_GPUS) as holder, bench.job(4, **_ON_GPUS) as job:
        holder.launch("sleep infinity").succeeds()
        sweep = {"job_sweep": {"number": list(range(runs))}, "job_nodes": 1, "job_gpus_per_node": 1}
        figures = {"launch, s": seconds(lambda: job.launch(["echo", "@{number}"], **sweep).succeeds())}
        figures["status, s"] = seconds(job.status)
        until(lambda: job.status()["waiting"])
        for node, role in zip(job.nodes, ("first host", "another host"), strict=False):
            keeper = min((each for each in job.processes(node) if job.name in each.command), key=lambda it: it.pid)
            figures |= watch(node, {role: keeper.pid})
        return figures


def measure(bench: Bench) -> Table:
    _install_spooler(bench)
    ways = {"`job_queue`": _queued, "`job_sweep`": _swept, "task-spooler": _spooled}
    figures = bench.compare({name: partial(_gaps, bench, submit) for name, submit in ways.items()})
    with Cluster.of(bench.lab).running() as cluster:
        figures |= bench.compare({"Slurm": partial(_gaps, bench, partial(_submitted, cluster))})
    figures |= bench.compare(
        {f"A waiting sweep of {runs} runs": partial(_waiting, bench, runs) for runs in (100, 1000)}
    )
    return Table(
        f"{_JOBS} short jobs on one node, and a sweep that waits on four", ("What", "Figure"), [*figures.items()]
    )
