"""An MPI rank that exchanges data with all others, reports as report.py does, and then behaves as MODE says.

MODE is `finish`, `idle`, or `VERB RANK`: in the first attempt that rank does `exit` or `abort`, while the others wait
for it. An idle rank that gets TERM takes as many seconds as its rank to write `saved-RANK` into the output folder.
"""

import os
import runpy
import signal
import time
from pathlib import Path

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
VERB, *WHO = os.environ.get("MODE", "finish").split()


def save(_number, _frame):
    time.sleep(WORLD.rank)
    Path(os.environ["MUSTER_OUTPUT"], f"saved-{WORLD.rank}").touch()
    os._exit(0)


pairs = WORLD.alltoall([(WORLD.rank, peer) for peer in range(WORLD.size)])
assert pairs == [(peer, WORLD.rank) for peer in range(WORLD.size)]
runpy.run_path(str(Path(__file__).with_name("report.py")))
if VERB == "idle" and os.environ["MUSTER_ATTEMPT"] == "1":
    signal.signal(signal.SIGTERM, save)
    print("is up")
    signal.pause()
if [str(WORLD.rank)] == WHO and os.environ["MUSTER_ATTEMPT"] == "1":
    print("this rank gives up")
    (os._exit if VERB == "exit" else WORLD.Abort)(7)
WORLD.Barrier()
