"""The `muster` command, from a wheel, against the playbooks."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tools import checkout
from tools.bench.bench import Bench, Contender, seconds
from tools.bench.table import Table
from tools.lab.command import Command
from tools.lab.job import Job

# The containers share this machine's monotonic clock.
_PRINT = """
import os, random, sys, time
rate, end = float(sys.argv[1]), time.monotonic() + float(sys.argv[2])
while time.monotonic() < end:
    for _line in range(int(rate / 20) + 1 if os.environ["RANK"] == "0" else 0):
        print("at", time.monotonic(), "x" * 60)
    time.sleep(0.05 if rate > 20 else random.expovariate(rate))
"""


def _following(bench: Bench, command: Callable[[Job], Command], rate: float, lasting: float) -> dict[str, float]:
    with bench.job(job_launcher="direct") as job:
        muster, delays, memory = command(job), [], 0.0
        with muster.on_a_terminal("run", "python3", "-c", _PRINT, str(rate), str(lasting), NO_COLOR="1") as terminal:
            while terminal.is_running:
                memory = max(memory, terminal.megabytes)
                lines = terminal.take_lines()
                now = time.monotonic()
                delays += [now - float(line.split()[3]) for line in lines if line.startswith("[rank 0] at ")]
                time.sleep(0.005)
        return {"a line's median delay, s": statistics.median(delays), "MB": memory}


def _launching(bench: Bench, launch: Callable[[Job], object]) -> float:
    with bench.job(job_launcher="direct") as job:
        return seconds(partial(launch, job))


def measure(bench: Bench) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        installed = checkout.install_command(Path(folder))

        def command(job: Job) -> Command:
            return Command(installed, job.controller, {"job_name": job.name, **job.settings})

        contenders: dict[str, Contender] = {
            "`fsdp`, s": partial(_launching, bench, lambda job: job.launch("sleep infinity").succeeds()),
            "`muster run -d`, s": partial(
                _launching, bench, lambda job: command(job)("run", "-d", "sleep", "infinity").succeeds()
            ),
            "Following 2 lines a second": partial(_following, bench, command, 2, 10),
            "Following 10,000 a second for 3 s": partial(_following, bench, command, 10_000, 3),
            "Following 10,000 a second for 30 s": partial(_following, bench, command, 10_000, 30),
        }
        return Table("The command on four nodes", ("What", "Figure"), list(bench.compare(contenders).items()))
