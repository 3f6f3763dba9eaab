"""The collection as a user gets it, made from this work tree with its uncommitted changes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools.lab.lab import ROOT

RELEASES = {"0.1.0": "406b6dae594bcabbb027a564a15625bdbfa9e273", "0.2.0": "443020136557b96d2e9806ca46dba0f5357df0eb"}


def copy(dest: Path) -> Path:
    """What a clone would hold, less its history."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (dest / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, dest / name, follow_symlinks=False)
    return dest


def release(name: str, dest: Path) -> Path:
    """An earlier release's files. It raises CalledProcessError in a shallow clone."""
    files = subprocess.check_output(["git", "archive", RELEASES[name]], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", dest], input=files, check=True)
    return dest


def repository(dest: Path) -> str:
    """The URL of a git repository with that copy."""
    git = ["git", "-C", str(copy(dest)), "-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"]
    for words in (["init", "--quiet"], ["add", "--all"], ["commit", "--quiet", "--message=Test"]):
        subprocess.run([*git, *words], check=True)
    return f"git+file://{dest}"


def archive(dest: Path) -> Path:
    """Built from the work tree itself, with whatever venvs and caches it has."""
    _galaxy(dest, "build", "--output-path", str(dest), str(ROOT))
    return next(dest.glob("muster-train-*.tar.gz"))


def wheel(dest: Path, source: Path = ROOT) -> Path:
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", dest], cwd=source, check=True)
    return next(dest.glob("muster_train-*.whl"))


def install_command(dest: Path, python: str | Path = sys.executable, source: Path = ROOT) -> Path:
    """The bin folder of a new venv that has the wheel. It borrows the wheel's dependencies from that Python."""
    subprocess.run([python, "-m", "venv", "--without-pip", dest / "venv"], check=True)
    (site,) = dest.glob("venv/lib/python*/site-packages")
    (site / "borrowed.pth").write_text(str(next(Path(python).parents[1].glob("lib/python*/site-packages"))))
    pip = [python, "-m", "pip", "--python", str(dest / "venv/bin/python"), "--quiet"]
    subprocess.run([*pip, "install", "--no-index", "--no-deps", wheel(dest, source)], check=True)
    return dest / "venv/bin"


def install(source: str | Path, home: Path) -> Path:
    """Install where Ansible looks by default for the user with this home, and return the collection's folder."""
    _galaxy(home, "install", "--offline", str(source))
    return home / ".ansible/collections/ansible_collections/muster/train"


def default_settings(home: Path, tools: Path | None = None) -> dict[str, str]:
    """The environment of a user who has set nothing for Ansible."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "MOLECULE_", "XDG_"))}
    path = f"{tools or Path(sys.executable).parent}:{os.environ['PATH']}"
    return {**kept, "HOME": str(home), "LC_ALL": "C.UTF-8", "PATH": path}


def _galaxy(home: Path, *words: str) -> None:
    home.mkdir(parents=True, exist_ok=True)
    argv = ["ansible-galaxy", "collection", *words]
    # Ansible refuses streams that do not block, which a caller's may be.
    done = subprocess.run(
        argv, cwd=home, env=default_settings(home), input="", capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(f"ansible-galaxy collection {words[0]} failed:\n{done.stdout}{done.stderr}")
