"""conda-forge's Apptainer and an image, on the volume that the lab's nodes share."""

from dataclasses import dataclass
from typing import Any

from tools.cached import node_software
from tools.lab import images
from tools.lab.lab import Lab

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
        node.run('ln -s "$2" "$1/prefix"', _FOLDER, node_software(lab, f"apptainer={_VERSION}"), user="root")
        script = 'cat >"$1/bin/apptainer" && chmod -R a+rX "$1" && chmod 755 "$1/bin/apptainer"'
        node.run(script, _FOLDER, user="root", stdin=_WRAPPER)
        images.make_root(node, apptainer.sandbox)
        node.run('"$1/apptainer" build "$2" "$3"', apptainer.bin, apptainer.sif, apptainer.sandbox, user="root")
    return apptainer
