"""Runs torchrun in the job's own Python, after a cheaper import of torch. It needs no `bin/torchrun`.

The agent computes nothing, so it needs no pool of BLAS threads, and an import leaves little garbage to look for.
The ranks get the environment as it was.
"""

from __future__ import annotations

import gc
import importlib
import os
import sys
from types import ModuleType

_THREADS = "OPENBLAS_NUM_THREADS"


def _import_torchrun() -> ModuleType:
    given = os.environ.get(_THREADS)
    os.environ[_THREADS] = "1"
    gc.disable()
    run = importlib.import_module("torch.distributed.run")
    gc.freeze()
    gc.enable()
    if given is None:
        del os.environ[_THREADS]
    else:
        os.environ[_THREADS] = given
    return run


def main() -> None:
    ours = os.path.dirname(os.path.realpath(sys.argv[0]))
    sys.path[:] = [folder for folder in sys.path if folder != ours]
    sys.argv[0] = "torchrun"
    _import_torchrun().main()


if __name__ == "__main__":
    main()
