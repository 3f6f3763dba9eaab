"""Directing ranks that run tests/lab/programs/puppet.py, and reading their own records of when they were alive."""

from dataclasses import dataclass
from itertools import pairwise

from tools.lab.job import Job
from tools.lab.node import Node


@dataclass(frozen=True, order=True)
class Life:
    """The times are of one monotonic clock, since the lab's nodes share a kernel."""

    attempt: int
    rank: int
    first: float
    last: float


def _witness(job: Job) -> Node:
    return next(filter(Node.is_running, job.nodes + job.spares))


def tell(job: Job, *orders: str) -> None:
    lines = "".join(f"{order}\n" for order in orders)
    _witness(job).run('cat >>"$1/orders"', job.output_dir, stdin=lines)


def lives(job: Job) -> list[Life]:
    script = 'for f in "$1"/alive-*; do [ ! -s "$f" ] || echo "${f##*/}" $(head -n 1 "$f") $(tail -n 1 "$f"); done'
    found = []
    for name, first, last in map(str.split, _witness(job).run(script, job.output_dir).splitlines()):
        _alive, attempt, rank, _pid = name.split("-")
        found.append(Life(int(attempt), int(rank), float(first), float(last)))
    return sorted(found)


def started(job: Job) -> list[tuple[int, int]]:
    """The attempt and rank of every process that ever ran."""
    return [(life.attempt, life.rank) for life in lives(job)]


def pauses(job: Job) -> list[float]:
    """From each attempt's last sign of life to the next one's first. Below zero, two attempts ran at once."""
    attempts: dict[int, list[Life]] = {}
    for life in lives(job):
        attempts.setdefault(life.attempt, []).append(life)
    return [
        min(life.first for life in later) - max(life.last for life in earlier)
        for earlier, later in pairwise(attempts.values())
    ]
