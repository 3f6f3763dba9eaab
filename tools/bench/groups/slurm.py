"""Submitting to Slurm, against `sbatch` over ssh."""

import subprocess
from collections.abc import Callable
from functools import partial

from tools.bench.bench import Bench, seconds
from tools.bench.table import Table
from tools.lab.job import STATE
from tools.lab.slurm import USER, Cluster, SlurmJob

# The jobs wait, so that none starts on the cores that the measurement runs on.
LATER = "--begin=now+1hour"


def bare(job: SlurmJob) -> None:
    ssh = ["ssh", "-F", str(job.cluster.lab.ssh_config), "-l", USER, job.login.name]
    script = f"#!/bin/sh\n#SBATCH --job-name={job.name} --nodes=2 {LATER}\nsrun sleep 1\n"
    subprocess.run([*ssh, "sbatch"], input=script, text=True, capture_output=True, check=True)


def playbook(name: str, **variables: object) -> Callable[[SlurmJob], object]:
    return lambda job: job.submit("report.py", playbook=name, **variables).succeeds()


def sample(cluster: Cluster, action: Callable[[SlurmJob], object]) -> float:
    job = SlurmJob(cluster, sbatch_nodes=2, sbatch_args=LATER)
    try:
        return seconds(partial(action, job))
    finally:
        job.close()
        job.login.run(f'rm -rf {STATE}/jobs/"$1"*', job.name)


def measure(bench: Bench) -> Table:
    actions = {
        "`sbatch` over `ssh`": bare,
        "`slurm`": playbook("slurm"),
        "`folds`, one fold": playbook("folds", folds_list="0", folds_parallel=3),
        "`folds`, ten folds": playbook("folds", folds_list="0-9", folds_parallel=3),
    }
    with Cluster.of(bench.lab).running() as cluster:
        figures = bench.compare({name: partial(sample, cluster, action) for name, action in actions.items()})
    first, _slurm, one_fold, _ten = (figure.median for figure in figures.values())
    rows = [
        (name, figure, f"{figure.median - first:.2f}", f"{figure.median / one_fold:.2f}")
        for name, figure in figures.items()
    ]
    return Table("Submitting to Slurm", ("What", "Seconds", "More than the first", "Ratio to one fold"), rows)
