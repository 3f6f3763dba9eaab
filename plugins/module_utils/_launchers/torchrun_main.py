"""Runs torchrun in the job's own Python, after a cheaper import of torch. It needs no `bin/torchrun`.

The agent computes nothing, so it needs no pool of BLAS threads, and an import leaves little garbage to look for.
The ranks get the environment as it was.

With `--only-store=PORT JOB_FOLDER` it hosts the agent's store, and starts no rank.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import signal
import socket
import sys
from types import ModuleType

_THREADS = "OPENBLAS_NUM_THREADS"


def _import(name: str) -> ModuleType:
    given = os.environ.get(_THREADS)
    os.environ[_THREADS] = "1"
    gc.disable()
    module = importlib.import_module(name)
    gc.freeze()
    gc.enable()
    if given is None:
        del os.environ[_THREADS]
    else:
        os.environ[_THREADS] = given
    return module


def open_store(address: str, port: int) -> object:
    """It serves in threads of its own for as long as it is referred to. The ranks need it through a stop's grace."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    store = _import("torch.distributed").TCPStore
    return store(address, port, is_master=True, wait_for_workers=False, multi_tenant=True)


def _serve_store(port: int, job_folder: str) -> None:
    """Until the keeper kills it, or is gone."""
    _store = open_store(os.environ["MASTER_ADDR"], port)
    os.chdir(job_folder)  # a socket's path has about a hundred bytes at most
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as keeper:
        keeper.connect("ranks.sock")
        keeper.recv(1)


def main() -> None:
    ours = os.path.dirname(os.path.realpath(sys.argv[0]))
    sys.path[:] = [folder for folder in sys.path if folder != ours]
    sys.argv[0] = "torchrun"
    if sys.argv[1].startswith("--only-store="):
        _serve_store(int(sys.argv[1].partition("=")[2]), sys.argv[2])
    else:
        _import("torch.distributed.run").main()


if __name__ == "__main__":
    main()
