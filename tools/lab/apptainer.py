"""conda-forge's Apptainer and an image, on the volume that the lab's nodes share."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.lab import images
from tools.lab.engine import docker
from tools.lab.lab import ROOT, Lab

_VERSION = "1.4"
_FOLDER = f"/shared/apptainer-{_VERSION}"


@dataclass(frozen=True)
class Apptainer:
    bin: str = f"{_FOLDER}/bin"
    """A folder with `apptainer` alone. It is on no PATH, so the nodes also serve as ones that lack it."""
    sif: str = f"{_FOLDER}/image.sif"
    sandbox: str = f"{_FOLDER}/sandbox"

    @property
    def settings(self) -> dict[str, Any]:
        """The variables that run a job in the SIF."""
        return {"job_image": self.sif, "job_mounts": images.MOUNTS, "job_setup": [f'PATH="{self.bin}:$PATH"']}


# Without FUSE, Apptainer can still unpack a SIF for each run.
_WRAPPER = f"""#!/bin/sh
[ -w /dev/fuse ] || export APPTAINER_UNSQUASH=1
PATH="$PATH:{_FOLDER}/prefix/bin" exec {_FOLDER}/prefix/bin/apptainer "$@"
"""


def ensure_apptainer(lab: Lab) -> Apptainer:
    """The caller has reserved the lab. Nothing runs afterwards, so there is nothing to end."""
    apptainer, nodes = Apptainer(), lab.nodes()
    for node in nodes:
        # As udev has it on a real node. A node's /dev is its own, and is made anew when it starts.
        node.run("[ ! -e /dev/fuse ] || chmod 666 /dev/fuse", user="root")
    node = nodes[0]
    if not node.exists(apptainer.sif):
        node.run('rm -rf "$1" && mkdir -p "$1/bin"', _FOLDER, user="root")
        docker("cp", _prefix(lab.cache), f"{node.container}:{_FOLDER}/prefix")
        script = 'cat >"$1/bin/apptainer" && chmod -R a+rX "$1" && chmod 755 "$1/bin/apptainer"'
        node.run(script, _FOLDER, user="root", stdin=_WRAPPER)
        images.make_root(node, apptainer.sandbox)
        node.run('"$1/apptainer" build "$2" "$3"', apptainer.bin, apptainer.sif, apptainer.sandbox, user="root")
    return apptainer


def _prefix(cache: Path) -> Path:
    prefix = cache / f"apptainer-{_VERSION}"
    if not (prefix / ".ready").exists():
        with tempfile.TemporaryDirectory() as installer:
            subprocess.run([sys.executable, "-m", "venv", installer], check=True)
            subprocess.run([f"{installer}/bin/pip", "install", "--quiet", "py-rattler==0.28.*"], check=True)
            install = [f"{installer}/bin/python", f"{ROOT}/tools/conda_prefix.py", f"{prefix}", f"apptainer={_VERSION}"]
            subprocess.run(install, check=True, umask=0o022)
        (prefix / ".ready").touch()
    return prefix
