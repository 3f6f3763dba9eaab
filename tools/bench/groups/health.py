"""Seeded hangs and stragglers in real torch programs, and healthy runs that could be taken for them."""

import random
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from tools.bench.bench import Bench
from tools.bench.table import Figure, Table
from tools.lab import faults
from tools.lab.engine import docker
from tools.lab.image import PYTHON, VENV
from tools.lab.job import PROGRAMS, Job
from tools.lab.lab import Lab

_KINDS, _RANKS, _STEP = ("ddp", "fsdp", "trainer"), 3, "0.5"
_JOBS_OF_A_KIND, _HEALTHY_SECONDS = 2, 300
_PASSING = ("loader", "io", "absent", "lock", "slow_loader", "slow_model")
_EXPECTED = {
    "loader": "data loader",
    "io": "I/O",
    "absent": "has not reached",
    "lock": "holds Python's lock",
    "mismatch": "different collectives",
    "network": "the network",
    "slow_loader": "slow_down",
    "slow_model": "slow_down",
}
_TRANSFORMERS = "/shared/transformers"


class Outcome(NamedTuple):
    fault: str
    is_named: bool
    is_explained: bool
    seconds: float


def _install_transformers(lab: Lab) -> None:
    folder, node = lab.cache / "transformers", lab.nodes()[0]
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--upgrade", f"--target={folder}"]
        pip += [f"--python-version={PYTHON.removeprefix('python')}", "--only-binary=:all:"]
        for names in (["transformers", "psutil"], ["--no-deps", "accelerate"]):
            subprocess.run([*pip, *names], stdout=sys.stderr, check=True, umask=0o022)
    if not node.exists(_TRANSFORMERS):
        docker("cp", folder, f"{node.container}:{_TRANSFORMERS}")
        node.run(f'PYTHONPATH="$1" {VENV}/bin/python -c "from transformers import Trainer"', _TRANSFORMERS, user="root")


def _start(bench: Bench, cleanup: ExitStack, *options: str) -> list[Job]:
    settings = {"job_source": str(PROGRAMS), "job_launcher": "direct", "job_stop_grace": 1}
    kinds = _KINDS * _JOBS_OF_A_KIND
    jobs = [cleanup.enter_context(bench.job(_RANKS, **settings)) for _kind in kinds]
    for job, kind in zip(jobs, kinds, strict=True):
        env = {"PYTHONPATH": _TRANSFORMERS} if kind == "trainer" else {}
        job.launch(["training.py", kind, "--step", _STEP, *options], job_env=env).succeeds()
    return jobs


def _await(job: Job, verdicts: tuple[str, ...], seconds: float) -> Any:
    """It asks seldom, since the jobs share the processor with it."""
    deadline = time.monotonic() + seconds
    while (health := faults.watched(job)["health"])["verdict"] not in verdicts and time.monotonic() < deadline:
        time.sleep(1)
    return health


def _judge(job: Job, fault: str, ranks: list[int]) -> Outcome:
    began, is_slow = time.monotonic(), fault.startswith("slow")
    health = _await(job, ("hung", "slow"), 60) if is_slow else _await(job, ("hung",), 36)
    named = [each["rank"] for each in health["suspects"]]
    is_named = (health["verdict"], named) == ("slow" if is_slow else "hung", ranks)
    outcome = Outcome(fault, is_named, is_named and _EXPECTED[fault] in str(health), time.monotonic() - began)
    print(job.name, outcome, "" if outcome.is_explained else f"{ranks}: {health}", file=sys.stderr)
    return outcome


def _meet_faults(jobs: list[Job], all_there: threading.Barrier, seed: int) -> list[Outcome]:
    """Each job ends with a fault that it cannot recover from. That of the network would hit all, so it comes last."""
    job, dice, outcomes = jobs[seed], random.Random(seed), []
    deck = [*dice.sample(_PASSING, len(_PASSING)), *dice.sample(_PASSING, 4)]
    try:
        for fault in [*deck, *["mismatch"] * (seed < len(_KINDS))]:
            faults.await_steps(job, 22, 600)
            _await(job, ("healthy",), 60)
            rank = dice.randrange(_RANKS)
            faults.inject(job, fault, rank)
            outcomes.append(_judge(job, fault, [rank]))
            faults.end(job)
        if seed >= len(_KINDS):
            faults.await_steps(job, 22, 600)
    finally:
        all_there.wait()
    return outcomes if seed < len(_KINDS) else [*outcomes, _judge(job, "network", [])]


def _cut_the_ranks_off(jobs: list[Job]) -> None:
    *others, last = jobs[0].nodes
    last.cut_off(*others, but_for_ports=[job.record(job.nodes[0])["launch"]["link_port"] for job in jobs])


def _faults(bench: Bench) -> list[tuple[object, ...]]:
    by_fault = defaultdict(list)
    with ExitStack() as cleanup:
        jobs = _start(bench, cleanup, "--chatter")
        all_there = threading.Barrier(len(jobs), partial(_cut_the_ranks_off, jobs))
        with ThreadPoolExecutor(len(jobs)) as pool:
            for own in pool.map(partial(_meet_faults, jobs, all_there), range(len(jobs))):
                for outcome in own:
                    by_fault[outcome.fault].append(outcome)
    return [
        (
            fault,
            len(own),
            sum(each.is_named for each in own),
            sum(each.is_explained for each in own),
            Figure([each.seconds for each in own]),
        )
        for fault, own in sorted(by_fault.items())
    ]


def _healthy(bench: Bench) -> tuple[object, ...]:
    with ExitStack() as cleanup:
        jobs = _start(bench, cleanup, "--side-work", "35")
        time.sleep(_HEALTHY_SECONDS)
        faults.await_steps(jobs[-1], max(180 - faults.step(jobs[-1]), 0), 600)  # past each of rank 0's long tasks
        seen = [faults.watched(job) for job in jobs]
    alarms = [spell for each in seen for spell in each["spells"]]
    print(*alarms, *(each["spent"] for each in seen), sep="\n", file=sys.stderr)
    return (
        f"none, for {sum(sum(each['spent'].values()) for each in seen) / 60:.0f} min",
        0,
        f"{len(alarms)} alarms",
        "",
        "",
    )


def measure(bench: Bench) -> Table:
    _install_transformers(bench.lab)
    header = ("Fault", "Injected", "Right rank", "Right kind too", "Seconds until named")
    return Table("Hangs and stragglers", header, [*_faults(bench), _healthy(bench)])
