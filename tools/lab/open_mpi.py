"""conda-forge's Open MPI 5 with UCX. The nodes' own is Debian's Open MPI 4."""

from tools.cached import node_software
from tools.lab.lab import Lab


def ensure_open_mpi_5(lab: Lab) -> str:
    """Return the prefix as the nodes see it. It is downloaded once, into the lab's cache."""
    return node_software(lab, "openmpi=5", "ucx", "mpi4py", "python=3.12")
