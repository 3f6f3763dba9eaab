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
from tools.lab.torches import NEWEST, OLDEST, ensure_torch
from tools.lab.waiting import until

_KINDS, _RANKS, _STEP = ("ddp", "fsdp", "trainer"), 3, "0.5"
_HEALTHY_SECONDS = 300
_HANGS = ("loader", "io", "absent", "lock")
_PASSING = (*_HANGS, "slow_loader", "slow_model")
_EXPECTED = {
    "loader": "data loader",
    "io": "I/O",
    "absent": "has not reached",
    "lock": "holds Python's lock",
    "gpu": "its GPU or its link",
    "first": "has not reached",
    "mismatch": "different collectives",
    "network": "the network",
    "slow_loader": "slow_down",
    "slow_model": "slow_down",
}
_TRANSFORMERS = "/shared/transformers"


class Trial(NamedTuple):
    """One job, and its faults in turn. It recovers from all but `first`, `mismatch` and `network`."""

    label: str
    words: tuple[str, ...]
    path: str
    deck: tuple[str, ...] = ()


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


def _under_gloo() -> list[Trial]:
    trials = []
    for seed, kind in enumerate(_KINDS * 2):
        dice, last = random.Random(seed), "mismatch" if seed < len(_KINDS) else "network"
        deck = (*dice.sample(_PASSING, len(_PASSING)), *dice.sample(_PASSING, 4), last)
        trials.append(Trial("gloo", (kind,), _TRANSFORMERS if kind == "trainer" else "", deck))
    return trials


def _as_under_nccl(lab: Lab) -> list[Trial]:
    """On the oldest torch the stand-in is gloo itself, which has no way to stall one rank's end of a collective."""
    trials = []
    for version, hangs in ((OLDEST, (*_HANGS, "absent")), (NEWEST, (*_HANGS, "gpu"))):
        label, path = f"as NCCL, torch {version}", ensure_torch(lab, version)
        trials += [Trial(label, ("nccl",), path, (*hangs, "mismatch"))]
        trials += [Trial(label, ("nccl",), path, (*reversed(hangs), "network"))]
        trials += [Trial(label, ("nccl", "--never-starts", "1"), path, ("first",))]
    return trials


def _start(bench: Bench, cleanup: ExitStack, trial: Trial, *options: str) -> Job:
    job = cleanup.enter_context(bench.job(_RANKS, job_source=str(PROGRAMS), job_launcher="direct", job_stop_grace=1))
    env = {"PYTHONPATH": trial.path} if trial.path else {}
    job.launch(["training.py", *trial.words, "--step", _STEP, *options], job_env=env).succeeds()
    return job


def _await(job: Job, verdicts: tuple[str, ...], seconds: float) -> Any:
    """It asks seldom, since the jobs share the processor with it."""
    deadline = time.monotonic() + seconds
    while (health := faults.watched(job)["health"])["verdict"] not in verdicts and time.monotonic() < deadline:
        time.sleep(1)
    return health


def _await_first_collective(job: Job) -> None:
    """Importing torch is no part of the hang, and takes over a minute beside ranks that spin."""
    node = job.nodes[0]
    until(lambda: "item (" in node.read(f"{job.folder(node)}/stacks.json"), 600)


def _judge(job: Job, fault: str, ranks: list[int]) -> Outcome:
    began, is_slow = time.monotonic(), fault.startswith("slow")
    patience = 150 if fault == "first" else 36
    health = _await(job, ("hung", "slow"), 60) if is_slow else _await(job, ("hung",), patience)
    named = [each["rank"] for each in health["suspects"]]
    is_named = (health["verdict"], named) == ("slow" if is_slow else "hung", ranks)
    outcome = Outcome(fault, is_named, is_named and _EXPECTED[fault] in str(health), time.monotonic() - began)
    print(job.name, outcome, "" if outcome.is_explained else f"{ranks}: {health}", file=sys.stderr)
    return outcome


def _meet_faults(all_there: threading.Barrier, job: Job, trial: Trial, seed: int) -> list[Outcome]:
    """A fault of the network hits all jobs, so it waits for them."""
    dice, outcomes = random.Random(seed), []
    try:
        for fault in trial.deck:
            if fault == "first":
                _await_first_collective(job)
                outcomes.append(_judge(job, fault, [1]))
                job.play("stop").succeeds()
                continue
            faults.await_steps(job, 22 if trial.label == "gloo" else 6, 600)
            _await(job, ("healthy",), 60)
            if fault != "network":
                rank = dice.randrange(_RANKS)
                faults.inject(job, fault, rank)
                outcomes.append(_judge(job, fault, [rank]))
                faults.end(job)
    finally:
        all_there.wait()
    return [*outcomes, _judge(job, "network", [])] if "network" in trial.deck else outcomes


def _cut_the_ranks_off(jobs: list[Job]) -> None:
    *others, last = jobs[0].nodes
    last.cut_off(*others, but_for_ports=[job.record(job.nodes[0])["launch"]["link_port"] for job in jobs])


def _faults(bench: Bench, trials: list[Trial]) -> list[tuple[object, ...]]:
    by_fault = defaultdict(list)
    with ExitStack() as cleanup:
        jobs = [_start(bench, cleanup, trial, "--chatter") for trial in trials]
        meet = partial(_meet_faults, threading.Barrier(len(jobs), partial(_cut_the_ranks_off, jobs)))
        with ThreadPoolExecutor(len(jobs)) as pool:
            for trial, own in zip(trials, pool.map(meet, jobs, trials, range(len(jobs))), strict=True):
                for outcome in own:
                    by_fault[trial.label, outcome.fault].append(outcome)
    return [
        (
            *fault,
            len(own),
            sum(each.is_named for each in own),
            sum(each.is_explained for each in own),
            Figure([each.seconds for each in own]),
        )
        for fault, own in sorted(by_fault.items())
    ]


def _healthy(bench: Bench, trials: list[Trial]) -> list[tuple[object, ...]]:
    by_label = defaultdict(list)
    with ExitStack() as cleanup:
        jobs = [_start(bench, cleanup, trial, "--side-work", "35") for trial in trials]
        time.sleep(_HEALTHY_SECONDS)
        for trial, job in zip(trials, jobs, strict=True):
            faults.await_steps(job, max(180 - faults.step(job), 0), 600)  # past each of rank 0's long tasks
            by_label[trial.label].append(faults.watched(job))
    rows: list[tuple[object, ...]] = []
    for label, seen in by_label.items():
        alarms = [spell for each in seen for spell in each["spells"]]
        print(label, *alarms, *(each["spent"] for each in seen), sep="\n", file=sys.stderr)
        minutes = sum(sum(each["spent"].values()) for each in seen) / 60
        rows.append((label, f"none, for {minutes:.0f} min", 0, f"{len(alarms)} alarms", "", ""))
    return rows


def measure(bench: Bench) -> Table:
    _install_transformers(bench.lab)
    gloo, nccl = _under_gloo(), _as_under_nccl(bench.lab)
    healthy = [*gloo, *(trial for trial in nccl if "network" in trial.deck)]
    header = ("Ranks wait", "Fault", "Injected", "Right rank", "Right kind too", "Seconds until named")
    rows = [*_faults(bench, nccl), *_faults(bench, gloo), *_healthy(bench, healthy)]
    return Table("Hangs and stragglers", header, rows)
