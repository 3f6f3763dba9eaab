"""The Docker engine."""

import os
import shutil
import subprocess
from pathlib import Path

from tools.lab.waiting import until


class LabError(Exception):
    """The lab cannot do what was asked of it."""


def docker(*args: str | Path, stdin: str = "") -> str:
    done = subprocess.run(["docker", *args], input=stdin, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise LabError(f"`docker {' '.join(map(str, args))}` exited with {done.returncode}: {done.stderr}{done.stdout}")
    return done.stdout


def docker_succeeds(*args: str) -> bool:
    return subprocess.run(["docker", *args], capture_output=True, check=False).returncode == 0


def ensure_engine(log: Path) -> None:
    """Start dockerd unless one answers. Ours leaves the machine's firewall and forwarding as they are."""
    if docker_succeeds("version"):
        return
    dockerd = shutil.which("dockerd", path=f"{os.environ['PATH']}:/usr/sbin")
    if os.geteuid() != 0 or not dockerd:
        raise LabError("No Docker engine answers. Start one and join its group, or run `make lab-up` as root.")
    with log.open("a") as output:
        engine = subprocess.Popen(
            [dockerd, "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    until(lambda: engine.poll() is not None or docker_succeeds("version"), 60)
    if not docker_succeeds("version"):
        raise LabError(f"dockerd did not start. The end of {log}:\n{log.read_text()[-2000:]}")
