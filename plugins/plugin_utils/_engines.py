"""The engines, by the name that results carry."""

from __future__ import annotations

from ._kinds import EngineKind
from ._mpirun import MPIRUN
from ._sbatch import FOLDS, SLURM
from ._shuffle import SHUFFLE_BENCH
from ._torchrun import TORCHRUN
from ._trials import TRIALS

ENGINES: dict[str, EngineKind] = {
    "torchrun": TORCHRUN,
    "mpirun": MPIRUN,
    "shuffle_bench": SHUFFLE_BENCH,
    "trials": TRIALS,
    "slurm": SLURM,
    "folds": FOLDS,
}
