"""The engines, by the name that results carry."""

from __future__ import annotations

from ._kinds import EngineKind
from ._mpirun import MPIRUN
from ._torchrun import TORCHRUN

ENGINES: dict[str, EngineKind] = {
    "torchrun": TORCHRUN,
    "mpirun": MPIRUN,
}
