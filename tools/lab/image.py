"""What a node is made of: its image and its venv. Each is named by a hash of its recipe, and built once."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

from tools.lab.engine import docker, docker_succeeds

HERE = Path(__file__).parent
RECIPE = HERE / "recipe"
SUITE = "bookworm"
PYTHON = "python3.11"  # The suite's. The venv is filled on this machine, whose own Python may be another.
VENV = "/opt/venv"

# Points a venv that was filled elsewhere at the node's Python. A conda prefix brings its own.
_ADOPT_VENV = f"""
cd {VENV}
if [ -e pyvenv.cfg ]; then rm bin/python*; python3 -m venv --without-pip {VENV}; fi
grep -lI -d skip -m 1 '^#!.*python' bin/* | xargs sed -i '1s|^#!.*python.*|#!{VENV}/bin/python|'
bin/python -m compileall -qq -j 0 lib/{PYTHON} || true  # Some packages hold files for other Pythons.
bin/torchrun --help >/dev/null
"""


def _digest(*files: Path) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()[:12]


def ensure_image() -> str:
    """Return the node image's tag."""
    tag = f"muster-node:{SUITE}-{_digest(*sorted(RECIPE.iterdir()))}"
    if docker_succeeds("image", "inspect", tag):
        return tag
    print(f"Building {tag}", flush=True)
    lines = (RECIPE / "packages.txt").read_text().splitlines()
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "node.tar")
        subprocess.run(
            [
                "mmdebstrap",
                "--quiet",
                "--variant=apt",
                "--include=" + ",".join(line for line in lines if line and not line.startswith("#")),
                "--customize-hook=copy-in boot.sh /usr/local/sbin",
                '--customize-hook=chroot "$1" sh <customize.sh',
                SUITE,
                archive,
            ],
            cwd=RECIPE,
            check=True,
        )
        docker("import", "--change", "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", archive, tag)
    return tag


def ensure_venv(cache: Path, image: str) -> Path:
    """Return the folder that every node mounts, read-only, as its venv."""
    script, requirements = HERE.parent / "torch-env.sh", HERE / "requirements.txt"
    venv = cache / f"venv-{_digest(script, requirements)}"
    ready = venv / ".ready"
    if not ready.exists():
        subprocess.run([script, PYTHON, venv, requirements, "cpu"], check=True, umask=0o022)
        owner = venv.stat()
        options = ["--rm", "--network=none", f"--user={owner.st_uid}:{owner.st_gid}", f"--volume={venv}:{VENV}"]
        docker("run", *options, image, "sh", "-ec", _ADOPT_VENV)
        ready.touch()
    return venv
