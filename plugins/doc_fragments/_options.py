"""The options that take the place of variables, documented from `meta/variables.yml`."""

from __future__ import annotations

from ..plugin_utils._variables.options import documentation_of


class ModuleDocFragment:
    # The annotations are needed: the sanity test `yamllint` crashes on a plain assignment of anything but a literal.
    TORCHRUN: str = documentation_of("torchrun", "torchrun")
    MPIRUN: str = documentation_of("mpirun", "mpirun")
    DOCKER_TRIALS: str = documentation_of("docker_trials", "trials")
    SBATCH: str = documentation_of("sbatch", "sbatch")
    JOB: str = documentation_of("job", "job.stop")
    INFO: str = documentation_of("job_info", "job.status")
    LOGS: str = documentation_of("job_logs", "job.logs")
    HEAL: str = documentation_of("job_heal", "job.heal")
    RERUN: str = documentation_of("job_rerun", "job.rerun")
    REPORT: str = documentation_of("job_report", "job.report")
    FETCH: str = documentation_of("job_fetch", "job.fetch")
    LS: str = documentation_of("job_ls", "job.ls")
    DU: str = documentation_of("job_du", "job.du")
    CLEAN: str = documentation_of("job_clean", "job.clean")
    EXEC: str = documentation_of("job_exec", "job.exec")
    PREFLIGHT: str = documentation_of("preflight", "preflight")
