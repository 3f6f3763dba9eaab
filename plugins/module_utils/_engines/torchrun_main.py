"""Runs the torchrun script that it is given, in the job's own Python, after a cheaper import of torch.

The agent computes nothing, so it needs no pool of BLAS threads, and an import leaves little garbage to look for.
The ranks get the environment as it was.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import runpy
import sys

_THREADS = "OPENBLAS_NUM_THREADS"


def _import_torch() -> None:
    given = os.environ.get(_THREADS)
    os.environ[_THREADS] = "1"
    gc.disable()
    with contextlib.suppress(ImportError):  # the script meets it again, and says so in its own way
        importlib.import_module("torch.distributed.run")
    gc.freeze()
    gc.enable()
    if given is None:
        del os.environ[_THREADS]
    else:
        os.environ[_THREADS] = given


def main() -> None:
    ours, theirs = (os.path.dirname(os.path.realpath(script)) for script in sys.argv[:2])
    sys.path[:] = [theirs if folder == ours else folder for folder in sys.path]
    del sys.argv[0]
    _import_torch()
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
