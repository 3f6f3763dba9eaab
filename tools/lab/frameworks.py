"""The training frameworks of examples/frameworks, for the nodes' venv."""

import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tools.cached import node_folder
from tools.lab.engine import docker
from tools.lab.image import PYTHON, ensure_image
from tools.lab.lab import ROOT, SOFTWARE, Lab

_PINS = re.findall(r"(?m)^\S+==\S+", (ROOT / "examples/frameworks/requirements.txt").read_text())
# pip would bring the CUDA build of torch with every package that needs torch. So those are installed without their
# dependencies, and the other dependencies are listed here.
_NEED_TORCH = [*(pin for pin in _PINS if not pin.startswith(("transformers", "jsonargparse"))), "torchmetrics"]
_WITH_DEPENDENCIES = [
    *(pin for pin in _PINS if pin.startswith("transformers")),
    *("einops", "hjson", "lightning-utilities", "msgpack", "ninja", "psutil", "py-cpuinfo", "pydantic"),
]


def ensure_frameworks(lab: Lab) -> str:
    """Return a value for the nodes' PYTHONPATH."""
    for_lightning_cli = ensure_packages(lab, [pin for pin in _PINS if pin.startswith("jsonargparse")])
    return f"{ensure_packages(lab, _WITH_DEPENDENCIES, _NEED_TORCH)}:{for_lightning_cli}"


def ensure_packages(lab: Lab, packages: Sequence[str], without_dependencies: Sequence[str] = ()) -> str:
    """Return a folder for the nodes' PYTHONPATH. It is downloaded once, into the lab's cache."""

    def build(folder: Path) -> None:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", f"--target={folder}"]
        for_nodes = [f"--python-version={PYTHON.removeprefix('python')}", "--only-binary=:all:"]
        for options, names in ((for_nodes, packages), (["--no-deps", "--upgrade"], without_dependencies)):
            if names:
                subprocess.run([*pip, *options, *names], stdout=sys.stderr, check=True, umask=0o022)
        # The nodes cannot write bytecode there. Some packages hold files for other Pythons, which do not compile.
        owner, inside = folder.stat(), f"{SOFTWARE}/{folder.name}"
        options = ["--rm", "--network=none", f"--user={owner.st_uid}:{owner.st_gid}", f"--volume={folder}:{inside}"]
        docker("run", *options, ensure_image(), "sh", "-c", f"python3 -m compileall -qq {inside} || true")

    return node_folder(lab, "frameworks", [PYTHON, *packages, *without_dependencies], build)
