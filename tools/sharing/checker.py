"""What must hold where jobs share GPUs. It imports nothing of the product."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

KINDS = ("GPU shared", "deadlock", "job lost", "run twice", "wrong size", "order broken")


@dataclass(frozen=True)
class Use:
    host: str
    gpus: tuple[str, ...]
    taken: float
    """When the job's keeper started there."""
    first: float
    last: float


@dataclass
class Job:
    name: str
    hosts: tuple[str, ...]
    nodes: int
    gpus: int
    asked: float = math.inf
    accepted: float = math.inf
    is_disturbed: bool = False
    """It was stopped, or a keeper of its was killed."""
    state: str = ""
    uses: list[Use] = field(default_factory=list)


def findings(jobs: Sequence[Job]) -> Iterator[tuple[str, str]]:
    by_gpu: dict[tuple[str, str], list[tuple[float, float, str]]] = defaultdict(list)
    for job in jobs:
        yield from _of_one(job)
        for use in job.uses:
            for gpu in use.gpus:
                by_gpu[use.host, gpu].append((use.first, use.last, job.name))
    for place, uses in by_gpu.items():
        for earlier, later in pairwise(sorted(uses)):
            if later[0] < earlier[1]:
                yield "GPU shared", f"{earlier[2]} and {later[2]} on {place}"
    for job in (job for job in jobs if job.uses and not job.is_disturbed):
        began = min(use.taken for use in job.uses)
        for other in (other for other in jobs if other.asked > job.accepted):
            if any(use.host in job.hosts and use.taken < began for use in other.uses):
                yield "order broken", f"{other.name} came after {job.name}, and started before it"


def _of_one(job: Job) -> Iterator[tuple[str, str]]:
    if job.state in ("pending", "running"):
        yield "deadlock", f"{job.name} is still {job.state}"
    elif not job.state or not (job.is_disturbed or (job.state == "succeeded" and job.uses)):
        yield "job lost", f"{job.name} is {job.state or 'unknown'}"
    if len(job.uses) > job.nodes or any(count > 1 for count in Counter(use.host for use in job.uses).values()):
        yield "run twice", job.name
    is_short = job.state == "succeeded" and len(job.uses) < job.nodes
    if is_short or any(len(set(use.gpus)) != job.gpus or use.host not in job.hosts for use in job.uses):
        yield "wrong size", job.name
