"""Run many jobs on few GPUs, and count what must never happen."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tools.lab.lab import Lab
from tools.sharing import checker, crowd, simulation


def _judged(jobs: list[checker.Job]) -> tuple[Counter[str], list[tuple[str, str]]]:
    waited = sum(any(use.taken > job.accepted + 1 for use in job.uses) for job in jobs)
    counts = Counter(job.state for job in jobs) + Counter({"waited over 1 s": waited})
    return counts, list(checker.findings(jobs))


def _simulated(seed: int) -> tuple[Counter[str], list[tuple[str, str]]]:
    return _judged(simulation.simulate(seed))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.sharing", description=__doc__)
    parser.add_argument("where", choices=["lab", "simulation"])
    parser.add_argument("jobs", type=int)
    parser.add_argument("--seed", type=int, default=1, help="the first (default: 1)")
    options = parser.parse_args()
    if options.where == "lab":
        lab = Lab.from_environment()
        with lab.reserved():
            results = [_judged(crowd.run(lab, options.jobs, options.seed))]
    else:
        seeds = range(options.seed, options.seed - (-options.jobs // simulation.JOBS_A_SEED))
        with ProcessPoolExecutor() as pool:
            results = list(pool.map(_simulated, seeds, chunksize=20))
    found = [each for _counts, findings in results for each in findings]
    print(", ".join(f"{count} {what}" for what, count in sum((counts for counts, _ in results), Counter()).items()))
    print(", ".join(f"{kind}: {sum(each == kind for each, _text in found)}" for kind in checker.KINDS))
    print("".join(f"{kind}: {text}\n" for kind, text in found[:20]), end="")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
