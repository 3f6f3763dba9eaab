"""The oldest and the newest torch that health checks are tested with, beside the one in the nodes' venv."""

import subprocess
import sys
from pathlib import Path

from tools.cached import node_folder, venv
from tools.lab.engine import docker
from tools.lab.image import PYTHON, ensure_image
from tools.lab.lab import SOFTWARE, Lab

OLDEST, NEWEST = "2.4.0", "2.16.0"


def ensure_torch(lab: Lab, version: str) -> str:
    """Return a folder for the nodes' PYTHONPATH. It holds the CUDA build, of about 5 GB, which is downloaded once."""

    def build(folder: Path) -> None:
        install = [f"{venv('uv')}/uv", "pip", "install", "--quiet", "--no-cache", f"--python={sys.executable}"]
        for_nodes = [f"--python-version={PYTHON.removeprefix('python')}", "--only-binary=:all:"]
        words = [*install, *for_nodes, f"--target={folder}", f"torch=={version}"]
        subprocess.run(words, stdout=sys.stderr, check=True, umask=0o022)
        # The nodes cannot write bytecode there, so the first import happens here.
        owner, inside = folder.stat(), f"{SOFTWARE}/{folder.name}"
        options = ["--rm", "--network=none", f"--user={owner.st_uid}:{owner.st_gid}", f"--volume={folder}:{inside}"]
        docker("run", *options, f"--env=PYTHONPATH={inside}", ensure_image(), "python3", "-c", "import torch._dynamo")

    return node_folder(lab, "torch", [PYTHON, version], build)
