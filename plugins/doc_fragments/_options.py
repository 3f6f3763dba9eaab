"""The options that take the place of variables, documented from `meta/variables.yml`."""

from __future__ import annotations

from ..plugin_utils._variables.options import LOGS_OPTIONS, documentation_of, options_of


class ModuleDocFragment:
    # The annotations are needed: the sanity test `yamllint` crashes on a plain assignment of anything but a literal.
    TORCHRUN: str = documentation_of(options_of("torchrun"), "torchrun")
    MPIRUN: str = documentation_of(options_of("mpirun"), "mpirun")
    DOCKER_TRIALS: str = documentation_of(options_of("trials"), "trials")
    SBATCH: str = documentation_of(options_of("folds"), "sbatch")
    LOGS: str = documentation_of(LOGS_OPTIONS, "job.logs")
