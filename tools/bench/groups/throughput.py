"""Training speed under the keeper, which carries every line of output, against bare torchrun."""

from functools import partial

from tools.bench.bench import Bench
from tools.bench.launchers import Launcher, fsdp, install_rank, marks, parallel_ssh
from tools.bench.table import Table


def steps_per_second(bench: Bench, launcher: Launcher, lines: int) -> float:
    with bench.job(2) as job, launcher(job, [install_rank(job), "--train=15", f"--lines-per-second={lines}"]):
        return min(marks(job, "steps-per-second"))


def measure(bench: Bench) -> Table:
    rows = []
    for name, lines in {"Quiet": 0, "Rank 0 prints 10,000 lines a second": 10_000}.items():
        bare, kept = bench.compare(
            {
                "bare torchrun": partial(steps_per_second, bench, parallel_ssh(bench), lines),
                "`fsdp`": partial(steps_per_second, bench, fsdp(), lines),
            }
        ).values()
        rows.append((name, bare, kept, f"{kept.median / bare.median - 1:+.1%}"))
    return Table("Training steps a second on two nodes", ("Output", "Bare torchrun", "`fsdp`", "Difference"), rows)
