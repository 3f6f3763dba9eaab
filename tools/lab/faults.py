"""Faults in `tests/lab/programs/training.py`, and what the master has on record about them."""

from typing import Any

from tools.lab.job import Job
from tools.lab.waiting import until


def step(job: Job) -> int:
    return int(job.nodes[0].read(f"{job.output_dir}/step") or 0)


def await_steps(job: Job, count: int, seconds: float = 180) -> None:
    """That many more."""
    goal = step(job) + count
    until(lambda: step(job) >= goal, seconds)


def inject(job: Job, fault: str, rank: int) -> None:
    job.nodes[0].write(f"{job.output_dir}/fault", f"{fault} {rank}")


def end(job: Job) -> None:
    job.nodes[0].write(f"{job.output_dir}/fault", "")


def watched(job: Job) -> Any:
    return job.record(job.nodes[0])["watched"] or {"health": {"verdict": "unknown", "suspects": []}, "spells": []}


def await_health(job: Job, verdict: str, seconds: float = 120) -> None:
    until(lambda: watched(job)["health"]["verdict"] == verdict, seconds)
