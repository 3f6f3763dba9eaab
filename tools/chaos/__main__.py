"""Inject seeded faults into real jobs in the lab, and count what went wrong."""

import argparse
import queue
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from tools.chaos.checkpoints.cases import SavingCase, saving_case_of
from tools.chaos.checkpoints.trial import run_saving_case
from tools.chaos.seeds import Case, case_of, self_healing_case_of
from tools.chaos.summary import passes, summarise
from tools.chaos.trial import Trial, run_case
from tools.chaos.ways import set_up
from tools.lab.engine import LabError
from tools.lab.lab import ROOT, Lab
from tools.lab.rack import MOST_RACKS

_SERIES: dict[str, tuple[Callable[[int], Case], int]] = {
    "seed": (case_of, 700),
    "self-heal": (self_healing_case_of, 300),
    "checkpoints": (saving_case_of, 300),
}
"""What makes each series' cases, and the faults of its full run."""


def seed_range(text: str) -> range:
    first, _dash, last = text.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    if not seeds or seeds[0] < 1:
        raise ValueError(text)
    return seeds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.chaos", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=seed_range, help="such as 7 or 1-5 (default: the full run)")
    parser.add_argument("--at-once", type=int, default=5, choices=range(1, MOST_RACKS + 1), metavar="JOBS")
    series = parser.add_mutually_exclusive_group()
    for name, meaning in (("self-heal", "heal themselves"), ("checkpoints", "save on local disks")):
        series.add_argument(f"--{name}", dest="series", action="store_const", const=name, help=f"jobs that {meaning}")
    options = parser.parse_args()
    lab, prefix = Lab.from_environment(), options.series or "seed"
    make_case, faults = _SERIES[prefix]
    chosen = options.seeds or [range(1, faults // len(make_case(1).faults) + 1)]
    cases = [make_case(seed) for seed in dict.fromkeys(seed for seeds in chosen for seed in seeds)]
    free: queue.SimpleQueue[int] = queue.SimpleQueue()
    for number in range(1, options.at_once + 1):
        free.put(number)

    def run(case: Case) -> Trial:
        seed = case.seed
        number, folder = free.get(), ROOT / f"build/chaos/{prefix}-{seed}"
        try:
            if isinstance(case, SavingCase):
                trial = run_saving_case(lab, number, case, setups[case.way], folder)
            else:
                trial = run_case(lab, number, case, setups[case.way], folder)
        finally:
            free.put(number)
        lines = [
            f"seed {seed}, {case.way}: {', '.join(trial.injected)}",
            *(f"  {f.count}: {f.text}" for f in trial.findings),
        ]
        if trial.findings:
            replay = f"'--{prefix} {seed}'" if options.series else seed
            lines.append(f"  See {folder / 'diary.txt'}. To replay: make chaos SEEDS={replay}")
        print("\n".join(lines), file=sys.stderr, flush=True)
        return trial

    with lab.reserved(), ThreadPoolExecutor(options.at_once) as pool:
        setups = {way: set_up(way, lab) for way in {case.way for case in cases}}
        trials = list(pool.map(run, cases))
    print(summarise(trials))
    sys.exit(0 if passes(trials) else 1)


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(str(error))
