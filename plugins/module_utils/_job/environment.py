"""Which source wins where several set the same environment variable."""

from __future__ import annotations

from typing import Mapping

# Weakest first.
SOURCES = (
    "node",  # the login environment, with job_setup and the venv
    "launcher",  # what torchrun or mpirun hands to a rank
    "runtime",  # what Docker or Apptainer needs, such as the user's name
    "carried",  # the node's variables that are carried into a container
    "image",  # the venv inside an image
    "defaults",  # ours, such as the network interface
    "profiles",  # job_env_profiles
    "cluster",  # job_cluster_env
    "job_env",
    "engine",  # what the engine works out on the node, such as the exports of trials_config
    "job",  # MUSTER_JOB and the like, the master's address, and the bytecode folder
    "plan",  # the result of an earlier call with the sources from `runtime` to `job`, such as NodePlan.env
    "process",  # what holds for one process: its rendezvous, its GPUs' numbers in a container, a launcher's settings
    "secrets",  # job_secret_env
    "keeper",  # the marks by which the keeper finds the job's processes, and MUSTER_EVENT
)


def environment(**sources: Mapping[str, str]) -> dict[str, str]:
    """Each argument is named after one of SOURCES. The order of the arguments makes no difference."""
    merged: dict[str, str] = {}
    for source in sorted(sources, key=SOURCES.index):
        merged.update(sources[source])
    return merged
