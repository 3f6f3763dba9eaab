"""conda-forge's Open MPI 5 with UCX, on the lab's shared volume. The nodes' own is Debian's Open MPI 4."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

from tools.cached import venv
from tools.lab.engine import docker
from tools.lab.lab import ROOT, Lab

_SPECS = ("openmpi=5", "ucx", "mpi4py", "python=3.12")
_NAME = f"openmpi-{hashlib.sha256(' '.join(_SPECS).encode()).hexdigest()[:12]}"
_PREFIX = f"/shared/{_NAME}"


def ensure_open_mpi_5(lab: Lab) -> str:
    """Return the prefix as the nodes see it. It is downloaded once, into the lab's cache."""
    cached, node = lab.cache / _NAME, lab.nodes()[0]
    if not cached.exists():
        with tempfile.TemporaryDirectory(dir=lab.cache) as scratch:
            draft = Path(scratch, "prefix")
            installer = [venv("py-rattler==0.28.*") / "python", ROOT / "tools/conda_prefix.py"]
            subprocess.run([*installer, f"--used-at={_PREFIX}", draft, *_SPECS], check=True, umask=0o022)
            draft.rename(cached)
    if not node.exists(f"{_PREFIX}/.ready"):
        docker("cp", f"{cached}/.", f"{node.container}:{_PREFIX}")
        node.run('chmod 755 "$1" && touch "$1/.ready"', _PREFIX, user="root")
    return _PREFIX
