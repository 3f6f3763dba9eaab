"""Fetching a large file against rsync, and the bytes that leave the controller for a large source."""

import random
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from tools import checkout
from tools.bench.bench import Bench, seconds
from tools.bench.table import Table
from tools.lab.command import Command
from tools.lab.job import Job

_FETCHED_MB, _SOURCE_MB, _NODES = 400, 200, 16
_COUNT = """nft -f - <<<'table inet uploads {
    chain input { type filter hook input priority 0; tcp dport 22 counter; }
}'"""


def fetch(installed: Path, job: Job) -> dict[str, float]:
    job.controller.hang_up()
    with tempfile.TemporaryDirectory() as folder:
        muster = Command(installed, job.controller, {"job_name": job.name, "fetch_dest": folder})
        run = muster.start("fetch")
        usage = run.usage()
        run.succeeds(f"({_FETCHED_MB}.0 MB sent)")
    return {"s": usage.seconds, "controller's MB": usage.megabytes}


def rsync(bench: Bench, job: Job) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        argv = ["rsync", "-a", "-e", f"ssh -F {bench.lab.ssh_config}", f"{job.nodes[0].name}:{job.output_dir}/", folder]
        return {"s": seconds(lambda: subprocess.run(argv, check=True))}


def ship(bench: Bench, installed: Path, source: str) -> dict[str, float]:
    with bench.rack(_NODES, disk_megabytes=5 * _SOURCE_MB, at_boot=lambda _blade: _COUNT) as (rack, controller):
        muster = Command(installed, controller, {"job_launcher": "direct", "job_source": source})
        took = seconds(lambda: muster("run", "-d", "true").succeeds())
        counters = (blade.run("nft list table inet uploads").partition(" bytes ")[2] for blade in rack.blades)
        return {"copies that left": sum(int(each.split()[0]) for each in counters) / 1e6 / _SOURCE_MB, "s": took}


def measure(bench: Bench) -> Table:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as source:
        installed = checkout.install_command(Path(folder))
        with bench.job(1, job_launcher="direct", job_wait=True) as job:
            job.launch(["sh", "-c", f'head -c {_FETCHED_MB}MB /dev/urandom >"$MUSTER_OUTPUT/model"']).succeeds()
            figures = bench.compare(
                {
                    f"rsync of {_FETCHED_MB} MB": partial(rsync, bench, job),
                    f"`muster fetch` of {_FETCHED_MB} MB": partial(fetch, installed, job),
                }
            )
        Path(source, "weights").write_bytes(random.Random(0).randbytes(_SOURCE_MB * 1_000_000))
        name = f"`muster run -d` with a source of {_SOURCE_MB} MB on {_NODES} nodes"
        figures |= bench.compare({name: partial(ship, bench, installed, source)})
    return Table("Moving files", ("What", "Figure"), list(figures.items()))
