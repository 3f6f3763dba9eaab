"""Measure in the lab and print Markdown tables. Progress goes to standard error."""

import argparse
import importlib
import os
import pkgutil
import re
from importlib.metadata import version
from pathlib import Path

from tools.bench import groups
from tools.bench.bench import Bench
from tools.lab.lab import Lab


def describe(bench: Bench) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    torch = bench.lab.nodes()[0].run("/opt/venv/bin/python -c 'import torch; print(torch.__version__)'").strip()
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}, "
        f"ansible-core {version('ansible-core')}, torch {torch}. "
        f"Medians of {bench.repeats}, with the least and the greatest in brackets."
    )


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(groups.__path__)]
    parser = argparse.ArgumentParser(prog="python -m tools.bench", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(known)}; by default all but largest"
    )
    parser.add_argument("--repeats", type=int, default=5, help="rounds that count (default: 5)")
    parser.add_argument("--warm-ups", type=int, default=1, help="rounds before them that do not (default: 1)")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(known):
        parser.error(f"no group {', '.join(sorted(unknown))}: choose from {', '.join(known)}")
    if options.repeats < 1 or options.warm_ups < 0:
        parser.error("--repeats must be 1 or more, and --warm-ups 0 or more")

    bench = Bench(Lab.from_environment(), options.repeats, options.warm_ups)
    with bench.lab.reserved():
        print(describe(bench), flush=True)
        for name in options.groups or [name for name in known if name != "largest"]:
            print(f"\n{importlib.import_module(f'{groups.__name__}.{name}').measure(bench)}", flush=True)


if __name__ == "__main__":
    main()
