"""The engines, by the name that results carry."""

from __future__ import annotations

from .kind import EngineKind
from .mpirun import MPIRUN
from .sbatch import FOLDS, SLURM
from .shuffle import SHUFFLE_BENCH
from .torchrun import TORCHRUN
from .trials import TRIALS

ENGINES: dict[str, EngineKind] = {
    "torchrun": TORCHRUN,
    "mpirun": MPIRUN,
    "shuffle_bench": SHUFFLE_BENCH,
    "trials": TRIALS,
    "slurm": SLURM,
    "folds": FOLDS,
}
