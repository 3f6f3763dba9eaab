"""DeepSpeed's own launcher with pdsh. It needs the nodes' Python, so the lab's fifth node is its controller."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from tools.bench.launchers import Launcher, running
from tools.lab.engine import docker
from tools.lab.image import PYTHON, SUITE, VENV
from tools.lab.job import Job
from tools.lab.lab import Lab

VERSION = "0.20.3"
_NEEDS = ("einops", "hjson", "msgpack", "ninja", "packaging", "psutil", "py-cpuinfo", "pydantic", "tqdm")
_HOME = f"/shared/deepspeed-{VERSION}"


def _download(cache: Path) -> Path:
    folder = cache / f"deepspeed-{VERSION}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft, debian = Path(scratch, "draft"), Path(scratch, "debian")
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", f"--target={draft}/python"]
            for_nodes = [f"--python-version={PYTHON.removeprefix('python')}", "--only-binary=:all:"]
            for argv in (
                [*pip, *for_nodes, *_NEEDS],
                [*pip, "--no-deps", "--upgrade", f"deepspeed=={VERSION}"],
                ["mmdebstrap", "--quiet", "--variant=extract", "--include=pdsh", SUITE, str(debian)],
            ):
                subprocess.run(argv, stdout=sys.stderr, check=True, umask=0o022)
            shutil.copy(debian / "usr/bin/pdsh.bin", draft / "pdsh")
            (draft / "modules").mkdir()
            shutil.copy(next(debian.glob("usr/lib/**/pdsh/sshcmd.so")), draft / "modules")
            draft.rename(folder)
    return folder


@contextmanager
def deepspeed(lab: Lab) -> Iterator[Launcher]:
    """With the master's address given and the SSH check off, which is the launcher at its fastest."""
    head = lab.nodes()[4]
    if not head.exists(_HOME):
        docker("cp", _download(lab.cache), f"{head.container}:{_HOME}")
        head.run(f'chown -R root: "$1"; {VENV}/bin/python -m compileall -qq -j 0 "$1" || true', _HOME, user="root")
    private = head.run("mktemp -d").strip()
    head.write(f"{private}/key", (lab.folder / "key").read_text(), "600")
    head.write(f"{private}/known_hosts", (lab.folder / "known_hosts").read_text())
    head.write(f"{private}/hosts", "".join(f"{node.address} slots=1\n" for node in lab.nodes()[:4]))
    variables = {
        "PATH": f"{_HOME}:{VENV}/bin:/usr/bin",
        "PYTHONPATH": f"{_HOME}/python",
        "PDSH_MODULE_DIR": f"{_HOME}/modules",
        "PDSH_SSH_ARGS_APPEND": f"-i {private}/key -o UserKnownHostsFile={private}/known_hosts",
    }

    def launch(job: Job, command: Sequence[str]) -> AbstractContextManager[None]:
        options = [f"--hostfile={private}/hosts", f"--master_addr={job.nodes[0].address}", "--no_ssh_check"]
        runner = ["python", "-m", "deepspeed.launcher.runner", *options, "--no_local_rank", *command]
        enter = ["docker", "exec", f"--user={head.user}", f"--workdir={job.output_dir}"]
        environment = [f"--env={name}={value}" for name, value in variables.items()]
        return running(
            [*enter, *environment, head.container, "sh", "-c", 'exec "$@" >launcher.log 2>&1', "sh", *runner]
        )

    try:
        yield launch
    finally:
        head.run('rm -r "$1"', private)
