"""The rank that every launcher is measured with. It adds its marks to the file `marks` beside it."""

import argparse
import fcntl
import os
import signal
import time
from pathlib import Path

HERE = Path(__file__).parent
ATTEMPT = os.environ.get("MUSTER_ATTEMPT", "2" if (HERE / "killed").exists() else "1")


def mark(name: str, value: float) -> None:
    with (HERE / "marks").open("a") as marks:
        marks.write(f"{name} {value}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=float, default=0, metavar="SECONDS")
    parser.add_argument("--lines-per-second", type=int, default=0)
    options = parser.parse_args()

    # The kernel drops this lock when the process is gone, which is how teardown is timed.
    fcntl.flock(os.open(HERE / f"alive-{ATTEMPT}", os.O_CREAT | os.O_RDWR), fcntl.LOCK_SH)
    start = time.monotonic()
    import torch  # noqa: PLC0415 - the import is timed
    import torch.distributed as dist  # noqa: PLC0415

    mark("import", time.monotonic() - start)
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    dist.all_reduce(torch.ones(1))
    mark(f"all-reduce-{ATTEMPT}", time.monotonic())

    if options.train:
        layer, batch = torch.nn.Linear(1024, 1024), torch.randn(256, 1024)
        rate = options.lines_per_second if dist.get_rank() == 0 else 0
        start, steps, lines, done = time.monotonic(), 0, 0, torch.zeros(1)
        while not done:
            layer(batch).square().mean().backward()
            steps += 1
            while lines < (time.monotonic() - start) * rate:
                lines += 1
                print(f"step {steps} line {lines}: a line of about the length that a training loop prints", flush=True)
            done.fill_(time.monotonic() - start > options.train)
            dist.all_reduce(done)
        mark("steps-per-second", steps / (time.monotonic() - start))
    signal.pause()  # Exiting would take processor time from the ranks that have yet to get here.


if __name__ == "__main__":
    main()
