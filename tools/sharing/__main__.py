"""Run many jobs on few GPUs in the lab, and count what must never happen."""

import argparse
import sys
from collections import Counter

from tools.lab.lab import Lab
from tools.sharing import checker, crowd


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.sharing", description=__doc__)
    parser.add_argument("jobs", type=int)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    lab = Lab.from_environment()
    with lab.reserved():
        jobs = crowd.run(lab, options.jobs, options.seed)
    waited = sum(any(use.taken > job.accepted + 1 for use in job.uses) for job in jobs)
    counts, found = (
        Counter(job.state for job in jobs) + Counter({"waited over 1 s": waited}),
        list(checker.findings(jobs)),
    )
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    print(", ".join(f"{kind}: {sum(each == kind for each, _text in found)}" for kind in checker.KINDS))
    print("".join(f"{kind}: {text}\n" for kind, text in found[:20]), end="")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
