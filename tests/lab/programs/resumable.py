"""A rank without torch that runs until told to finish, and takes a moment to save when it is warned or stopped.

It is told by files in the output folder: `finish`, or `crash`. Its argument is its exit code after saving.
"""

import os
import signal
import sys
import time
from pathlib import Path

output, attempt, rank = Path(os.environ["MUSTER_OUTPUT"]), os.environ["MUSTER_ATTEMPT"], os.environ["RANK"]
received = []
for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM):
    signal.signal(number, lambda number, _frame: received.append(signal.Signals(number).name))

if "MUSTER_DATA" in os.environ:
    data = Path(os.environ["MUSTER_DATA"])
    print(f"read {(data / 'index').read_text().strip()} from {data}, in an image: {Path('/.singularity.d').exists()}")
print(f"rank {rank} is up in attempt {attempt}, after {sorted(path.name for path in output.glob('saved-*'))}")
while not received:
    if (output / "crash").exists():
        raise RuntimeError("the loss is not a number")
    if (output / "finish").exists():
        (output / "done").touch()
        sys.exit(0)
    time.sleep(0.1)
time.sleep(1)
(output / f"saved-{attempt}-{rank}").write_text(received[0])
sys.exit(int(sys.argv[1]))
