"""Run seeded schedules of faults against jobs that wait, sweep and heal themselves, and count the broken rules."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tools.bench.table import Table
from tools.chaos.simulation.keeper import without_sockets
from tools.chaos.simulation.schedule import Breach, Schedule, Story

_BATCH = 200


def run(seeds: range) -> list[Story]:
    with without_sockets():
        return [Schedule(seed).run() for seed in seeds]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.chaos.simulation", description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.count)
    stories: list[Story] = []
    with ProcessPoolExecutor() as pool:
        for batch in pool.map(run, (seeds[at : at + _BATCH] for at in range(0, len(seeds), _BATCH))):
            for seed, story in zip(seeds[len(stories) :], batch, strict=False):
                if story.breaches:
                    print(f"seed {seed}: {', '.join(story.breaches)}", file=sys.stderr, flush=True)
            stories += batch
    ends, breaches = (
        Counter(state.value for it in stories for state in it.states),
        Counter(b for it in stories for b in it.breaches),
    )
    title = (
        f"{len(stories)} schedules: {sum(it.heals for it in stories)} heals by the nodes, "
        f"{sum(it.new_masters for it in stories)} new masters; "
        f"jobs: {', '.join(f'{n} {end}' for end, n in ends.items())}"
    )
    print(Table(title, ("Count", "Found"), [(breach, breaches[breach]) for breach in Breach]))
    sys.exit(bool(breaches))


if __name__ == "__main__":
    main()
