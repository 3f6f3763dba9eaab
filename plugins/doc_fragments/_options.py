"""The options that take the place of variables, documented from `meta/variables.yml`."""

from __future__ import annotations

from ..plugin_utils._variables.options import LOGS_OPTIONS, documentation_of, options_of


class ModuleDocFragment:
    TORCHRUN = documentation_of(options_of("torchrun"), "torchrun")
    MPIRUN = documentation_of(options_of("mpirun"), "mpirun")
    DOCKER_TRIALS = documentation_of(options_of("trials"), "trials")
    SBATCH = documentation_of(options_of("folds"), "sbatch")
    LOGS = documentation_of(LOGS_OPTIONS, "job.logs")
