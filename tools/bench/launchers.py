"""Ways to start rank.py, and the marks that it leaves."""

import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tools.bench.bench import Bench
from tools.lab.image import VENV
from tools.lab.job import Job

PORT = 29500
BASELINE = "parallel `ssh` with torchrun"

Launcher = Callable[[Job, Sequence[str]], AbstractContextManager[object]]
"""Starts the command on the job's nodes without waiting for it, and tidies up afterwards."""


def install_rank(job: Job) -> str:
    """Every launcher finds the program on the nodes already, since the peers ship nothing."""
    job.nodes[0].write(f"{job.output_dir}/marks", "")
    job.nodes[0].write(f"{job.output_dir}/rank.py", Path(__file__).with_name("rank.py").read_text())
    return f"{job.output_dir}/rank.py"


def marks(job: Job, name: str, ranks_per_node: int = 1) -> list[float]:
    """Wait for this mark from every rank. It blocks, because polling would take processor time from the job."""
    script = 'timeout 120 grep -m "$1" "^$2 " < <(exec tail -n +1 -f "$3/marks" 2>&-)'
    lines = (
        (*job.nodes[:1], *job.spares)[-1]
        .run(script, str(len(job.nodes) * ranks_per_node), name, job.output_dir)
        .splitlines()
    )
    return [float(line.split()[1]) for line in lines]


def first_all_reduce(bench: Bench, launcher: Launcher) -> float:
    """Seconds from the command until all of four ranks have finished an all-reduce."""
    with bench.job() as job:
        program, start = install_rank(job), time.monotonic()
        with launcher(job, [program]):
            return max(marks(job, "all-reduce-1")) - start


@contextmanager
def running(*commands: Sequence[str | Path]) -> Iterator[None]:
    with ExitStack() as stack:
        for argv in commands:
            process = stack.enter_context(subprocess.Popen(argv, stdin=subprocess.DEVNULL))
            stack.callback(process.kill)
        yield


def parallel_ssh(bench: Bench, *, agent: bool = True) -> Launcher:
    """What a shell loop does: no checks, and the output in a file on each node."""

    def words(job: Job, rank: int) -> list[str]:
        count, master = len(job.nodes), job.nodes[0].address
        if agent:
            options = [f"--nnodes={count}", f"--node_rank={rank}", f"--master_addr={master}", f"--master_port={PORT}"]
            return [f"{VENV}/bin/torchrun", *options]
        variables = [f"RANK={rank}", f"WORLD_SIZE={count}", f"MASTER_ADDR={master}", f"MASTER_PORT={PORT}"]
        return ["env", *variables, f"{VENV}/bin/python"]

    def launch(job: Job, command: Sequence[str]) -> AbstractContextManager[None]:
        ssh = ["ssh", "-F", str(bench.lab.ssh_config)]
        return running(
            *(
                [*ssh, node.name, f"{shlex.join([*words(job, rank), *command])} >{job.output_dir}/{rank}.log 2>&1"]
                for rank, node in enumerate(job.nodes)
            )
        )

    return launch


def fsdp(**settings: Any) -> Launcher:
    @contextmanager
    def launch(job: Job, command: Sequence[str]) -> Iterator[None]:
        play = job.start_launch(command, **settings)
        try:
            yield
        finally:
            play.succeeds()

    return launch
