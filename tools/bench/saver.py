"""A rank for the checkpoint benchmark. It prints `NAME SECONDS` for what it measures.

Rank 0 saves by renaming a file into the output folder. With `steps` it then trains, on a core that it has to itself.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

OUTPUT = Path(os.environ["MUSTER_OUTPUT"])
BEGUN, COPIED = Path(f"/shared/{OUTPUT.name}.begun"), Path(f"/shared/{OUTPUT.name}.copied")


def steps_per_second(goes_on: Callable[[float], bool]) -> float:
    start, steps = time.monotonic(), 0
    while goes_on(time.monotonic() - start):
        sum(range(500_000))
        steps += 1
    return steps / (time.monotonic() - start)


def save(weights: str) -> None:
    BEGUN.write_text(str(time.monotonic()))
    os.link(weights, OUTPUT / "step-1.pt")


def receive() -> None:
    copies = OUTPUT.with_name(f".{OUTPUT.name}.muster")
    while not any(copies.glob("versions/*/parts/0/step-1.pt")):
        time.sleep(0.05)
    COPIED.touch()
    print("copy", time.monotonic() - float(BEGUN.read_text()))


def main(mode: str, weights: str) -> None:
    if mode == "crowd":
        print("start", time.monotonic())
        if (os.environ["MUSTER_ATTEMPT"], os.environ["RANK"]) == ("1", "0"):
            time.sleep(5)
            print("death", time.monotonic())
            sys.exit(1)
    elif os.environ["RANK"] == "1":
        receive()
    elif mode == "copy":
        save(weights)
        while not COPIED.exists():
            time.sleep(0.2)
    else:
        os.sched_setaffinity(0, {0})
        while not (OUTPUT / "go").exists():
            time.sleep(0.2)
        print("alone", steps_per_second(lambda seconds: seconds < 4))
        save(weights)
        print("beside", steps_per_second(lambda _seconds: not COPIED.exists()))
    time.sleep(600)


main(*sys.argv[1:])
