"""What some tests need beside the development venv. Each is named by a hash of its recipe, and built once."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from tools.lab.lab import ROOT, SOFTWARE, Lab, locked

ANSIBLE_PACKAGE = "ansible==12.3.0"


def venv(*requirements: str, python: Path | None = None) -> Path:
    """The bin folder of a venv with these packages."""

    def build(folder: Path) -> None:
        subprocess.run([python or sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)

    return _once("venv", [str(python or sys.version), "with bytecode", *requirements], build) / "bin"


def ansible_tools() -> Path:
    """galaxy-importer's pins conflict with the development venv's, so it and its like have one of their own."""
    return venv(*(ROOT / "requirements-tools.txt").read_text().split())


def ansible_core(release: str, *more: str) -> Path:
    """The bin folder of the `oldest` or `newest` ansible-core. The newest needs a later Python than Debian 12 has."""
    return (
        venv("ansible-core==2.18.0", *more)
        if release == "oldest"
        else venv("ansible-core", *more, python=conda_python("3.13"))
    )


def conda_python(version: str) -> Path:
    def build(folder: Path) -> None:
        installer = venv("py-rattler==0.28.*") / "python"
        subprocess.run([installer, ROOT / "tools/conda_prefix.py", folder, f"python={version}"], check=True)

    return _once("python", [version], build) / "bin/python"


def node_software(lab: Lab, *specs: str) -> str:
    """A prefix with these packages of conda-forge, as the lab's nodes see it."""

    def build(folder: Path) -> None:
        installer = [venv("py-rattler==0.28.*") / "python", ROOT / "tools/conda_prefix.py"]
        subprocess.run([*installer, f"--used-at={SOFTWARE}/{folder.name}", folder, *specs], check=True, umask=0o022)

    return node_folder(lab, "conda", list(specs), build)


def node_folder(lab: Lab, kind: str, recipe: list[str], build: Callable[[Path], None]) -> str:
    """A folder that `build` fills, as the lab's nodes see it."""
    return f"{SOFTWARE}/{_once(kind, recipe, build, lab.software).name}"


def awx_collection() -> Path:
    """A collections path with awx.awx alone, out of the `ansible` package: the tests do without Galaxy."""

    def build(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            _pip("download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest", scratch, ANSIBLE_PACKAGE)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wheel.extractall(folder, [n for n in wheel.namelist() if n.startswith("ansible_collections/awx/")])

    return _once("awx", [ANSIBLE_PACKAGE], build)


def _pip(*words: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", *words], check=True)


def _once(kind: str, recipe: list[str], build: Callable[[Path], None], parent: Path | None = None) -> Path:
    digest = hashlib.sha256("\0".join(recipe).encode()).hexdigest()[:12]
    folder = (parent or Lab.from_environment().cache / "tools") / f"{kind}-{digest}"
    with locked(folder.with_suffix(".lock")):
        if not (folder / ".ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            build(folder)
            (folder / ".ready").touch()
    return folder
