"""From the command to the first MPI barrier, against an mpirun whose keys are in place already."""

import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from tools.bench.bench import Bench
from tools.bench.launchers import Launcher, marks, running
from tools.bench.table import Table
from tools.lab.job import Job

# Waiting ranks would spin, and the lab has fewer cores than ranks.
_YIELD = "OMPI_MCA_mpi_yield_when_idle"
_RANK = """\
import signal, sys, time
from mpi4py import MPI
MPI.COMM_WORLD.Barrier()
with open(sys.argv[1], "a") as marks:
    marks.write(f"barrier {time.monotonic()}\\n")
signal.pause()
"""


def _first_barrier(bench: Bench, launcher: Launcher) -> float:
    with bench.job() as job:
        folder, master = job.output_dir, job.nodes[0]
        for name, text in (("marks", ""), ("rank.py", _RANK), ("key", (bench.lab.folder / "key").read_text())):
            master.write(f"{folder}/{name}", text, "600")
        master.write(f"{folder}/known_hosts", (bench.lab.folder / "known_hosts").read_text())
        start = time.monotonic()
        with launcher(job, ["/usr/bin/python3", f"{folder}/rank.py", f"{folder}/marks"]):
            return max(marks(job, "barrier")) - start


@contextmanager
def _bare(bench: Bench, job: Job, command: Sequence[str]) -> Iterator[None]:
    agent = f"ssh -i {job.output_dir}/key -o UserKnownHostsFile={job.output_dir}/known_hosts"
    mpirun = ["env", f"{_YIELD}=1", "mpirun", "--host", ",".join(node.address for node in job.nodes)]
    mpirun += ["--bind-to", "none", "--mca", "plm_rsh_agent", agent, "--mca", "plm_rsh_no_tree_spawn", "1", *command]
    with running(["ssh", "-F", bench.lab.ssh_config, job.nodes[0].name, f"{shlex.join(mpirun)} >/dev/null 2>&1"]):
        yield


@contextmanager
def _playbook(job: Job, command: Sequence[str]) -> Iterator[None]:
    play = job.start("mpirun", job_command=command, job_venv="", job_env={_YIELD: "1"}, **job.settings)
    try:
        yield
    finally:
        play.succeeds()
        job.play("stop").succeeds()


def measure(bench: Bench) -> Table:
    launchers: dict[str, Launcher] = {"`ssh` with bare `mpirun`": partial(_bare, bench), "`mpirun` playbook": _playbook}
    figures = bench.compare({name: partial(_first_barrier, bench, how) for name, how in launchers.items()})
    bare = next(iter(figures.values())).median
    rows = [(name, figure, f"{figure.median - bare:.2f}") for name, figure in figures.items()]
    return Table("Command to first MPI barrier on four nodes", ("What", "Seconds", "Seconds added"), rows)
