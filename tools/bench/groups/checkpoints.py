"""Copying a checkpoint between two nodes, what that costs the training, and a restart beside 100,000 files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tools.bench.bench import Bench, seconds
from tools.bench.table import Table
from tools.lab.job import Job
from tools.lab.node import Node
from tools.lab.waiting import until

_HOME = "/home/trainer/bench"
_WEIGHTS = """mkdir -p "${1%/*}"; python3 - "$@" <<'END'
import os, sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive, archive.open("archive/data/0", "w", force_zip64=True) as tensor:
    block = os.urandom(10**6)
    for _ in range(int(sys.argv[2])):
        tensor.write(block)
END
sync "$1"
"""
_CROWD = 'mkdir -p "$1/x" && cd "$1" && { seq -f "sample-%g.png" "$2"; seq -f "x/%g.pt" "$2"; } | xargs -r touch'


@contextmanager
def saving(bench: Bench, mode: str, megabytes: int, crowd: int = 0) -> Iterator[Job]:
    source = Path(__file__).parents[1] / "saver.py"
    with bench.job(2, job_source=str(source), job_launcher="direct", job_checkpoint_copies=1) as job:
        output, weights = f"{_HOME}/runs/{job.name}", f"{_HOME}/{megabytes}.zip"
        try:
            job.nodes[0].run(_CROWD, output, str(crowd // 2))
            if mode == "crowd":
                job.nodes[0].run('ln "$1" "$2/step-1.pt"', weights, output)
            job.launch(["saver.py", mode, weights], job_output_dir=output, job_max_restarts=1).succeeds()
            yield job
        finally:
            job.close()
            for node in job.nodes:
                node.run('rm -rf "$1/runs" "/shared/$2".*', _HOME, job.name)


def said(job: Job, node: Node, name: str, attempt: int = 1) -> float:
    return float(until(lambda: re.search(rf"\] {name} (\S+)\n", job.log(node, attempt)), 300)[1])


def keeper(job: Job, node: Node, attempt: int = 1) -> str:
    return str(job.record(node, attempt)["keeper"]["pid"])


def copy(bench: Bench, megabytes: int) -> dict[str, float]:
    with saving(bench, "copy", megabytes) as job:
        took = said(job, job.nodes[1], "copy")
        peaks = (node.run("awk '/VmHWM/ { print $2 }' /proc/$1/status", keeper(job, node)) for node in job.nodes)
        return {"seconds from the save": took, "largest keeper, MB": max(map(int, peaks)) * 1024 / 1e6}


def rsync(bench: Bench, megabytes: int) -> dict[str, float]:
    first, second = bench.lab.nodes()[:2]
    second.write(f"{_HOME}/key", (bench.lab.folder / "key").read_text(), "600")
    ssh = f"ssh -i {_HOME}/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=error"
    script = 'rsync -a --fsync -e "$1" "$2" "$3"'
    took = seconds(lambda: second.run(script, ssh, f"{first.address}:{_HOME}/{megabytes}.zip", f"{_HOME}/copy"))
    second.run('rm "$1/copy" "$1/key"', _HOME)
    return {"seconds": took}


def steps(bench: Bench) -> dict[str, float]:
    with saving(bench, "steps", 2000) as job:
        for node in job.nodes:
            node.run('taskset --all-tasks --pid --cpu-list 1 "$1" >/dev/null', keeper(job, node))
        job.nodes[0].run('touch "$1"', f"{_HOME}/runs/{job.name}/go")
        alone, beside = (said(job, job.nodes[0], name) for name in ("alone", "beside"))
        return {"steps during a copy, % of those before": 100 * beside / alone}


def restart(bench: Bench, files: int) -> dict[str, float]:
    with saving(bench, "crowd", 1, files) as job:
        node = job.nodes[0]
        took = said(job, node, "start", attempt=2) - said(job, node, "death")
        ticks = "sed 's/.*) //' /proc/$1/stat | awk '{ print $12 + $13 }'"
        before, after = map(int, node.run(f"sleep 2; {ticks}; sleep 5; {ticks}", keeper(job, node, 2)).split())
        return {"seconds to restart": took, "keeper, % of a core": (after - before) / 5}


def measure(bench: Bench) -> Table:
    first = bench.lab.nodes()[0]
    try:
        for megabytes in (1, 200, 2000):
            first.run(_WEIGHTS, f"{_HOME}/{megabytes}.zip", str(megabytes))
        figures = bench.compare(
            {
                "rsync of 2 GB": partial(rsync, bench, 2000),
                "A copy of 2 GB": partial(copy, bench, 2000),
                "A copy of 200 MB": partial(copy, bench, 200),
                "With a core to spare": partial(steps, bench),
                "No other files": partial(restart, bench, 0),
                "100,000 other files": partial(restart, bench, 100_000),
            }
        )
    finally:
        for node in bench.lab.nodes()[:2]:
            node.run('rm -rf "$1"', _HOME)
    return Table("Checkpoints on two nodes with disks of their own", ("What", "Figure"), list(figures.items()))
