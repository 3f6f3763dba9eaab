"""Taking samples: contenders take turns, and each sample has a job and a controller of its own."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from tools.bench.table import Figure
from tools.lab.controller import Controller
from tools.lab.job import STATE, Job
from tools.lab.lab import Lab
from tools.lab.rack import Rack

Contender = Callable[[], float | Mapping[str, float]]
"""Takes one sample. Where one run gives several figures, it names them, and they are listed as `CONTENDER: NAME`."""


@dataclass(frozen=True)
class Bench:
    lab: Lab
    repeats: int
    warm_ups: int

    def compare(self, contenders: Mapping[str, Contender]) -> dict[str, Figure]:
        """Each round starts one contender later, so that neither drift nor a neighbour favours one."""
        names = list(contenders)
        samples: dict[str, dict[str, list[float]]] = {name: {} for name in names}
        for number in range(-self.warm_ups, self.repeats):
            shift = number % len(names)
            for name in names[shift:] + names[:shift]:
                sample = contenders[name]()
                parts = (
                    {f"{name}: {k}": v for k, v in sample.items()} if isinstance(sample, Mapping) else {name: sample}
                )
                for label, value in parts.items():
                    print(f"{'warm-up' if number < 0 else number + 1}, {label}: {value:.2f}", file=sys.stderr)
                    if number >= 0:
                        samples[name].setdefault(label, []).append(value)
        return {label: Figure(values) for parts in samples.values() for label, values in parts.items()}

    @contextmanager
    def job(self, nodes: int = 4, **settings: Any) -> Iterator[Job]:
        """A job with no SSH connection yet, which leaves neither processes nor files."""
        settings.setdefault("job_source", None)
        job = Job(self.lab, nodes, **settings)
        try:
            yield job
        finally:
            job.close()
            for node in (*job.nodes, *job.spares):
                node.run('rm -rf "$@"', f"{STATE}/jobs/{job.name}", job.output_dir)

    @contextmanager
    def rack(self, nodes: int, spares: int = 0, **options: Any) -> Iterator[tuple[Rack, Controller]]:
        """Light nodes, and a controller that has them in its inventory. The options are those of `Rack`."""
        with Rack(self.lab, 1, nodes + spares, **options) as rack:
            groups = {"master": rack.blades[:1], "workers": rack.blades[1:nodes], "spares": rack.blades[nodes:]}
            with closing(Controller(rack.inventory(groups))) as controller:
                yield rack, controller


def seconds(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start
