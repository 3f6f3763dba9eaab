"""Dropping the page cache. Only the host can, so the series in the container asks a small server there."""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
import sys
from typing import Iterator, Mapping

from .._job.model import Refusal
from .._node import processes

# Word for word what MLPerf's launch scripts run, so that a site's sudo rule for them serves.
_DROP = ("/sbin/sysctl", "vm.drop_caches=3")
_DONE = "dropped"
_CONNECT_SECONDS = 30


def require_permission(environ: Mapping[str, str]) -> None:
    """Without dropping anything."""
    problem = _run(("sudo", "-n", "-l", *_DROP), environ) if os.getuid() else ""
    if problem:
        raise Refusal(
            f"this user may not drop the page cache before each trial ({problem})",
            f"Allow {' '.join(_DROP)} in sudoers with NOPASSWD, or set trials_clear_caches=false.",
        )


def main() -> None:
    """Serve, until the keeper ends this process."""
    folder = sys.argv[1]
    with socket.socket(socket.AF_UNIX) as listener:
        with _address(folder) as address:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(address)
            listener.bind(address)
        listener.listen()
        while True:
            with listener.accept()[0] as asker, contextlib.suppress(ConnectionError):
                os.sync()
                problem = _run(("sudo", "-n", *_DROP) if os.getuid() else _DROP, os.environ)
                asker.sendall((problem or _DONE).encode())


def ask(folder: str) -> str:
    """Why the cache was not dropped; empty if it was."""
    with socket.socket(socket.AF_UNIX) as server, _address(folder) as address:
        answer = b""
        if processes.wait_until(lambda: not server.connect_ex(address), _CONNECT_SECONDS):
            with contextlib.suppress(ConnectionError):
                answer = server.recv(4096)
    said = answer.decode(errors="replace") or "the host does not answer"
    return "" if said == _DONE else said


@contextlib.contextmanager
def _address(folder: str) -> Iterator[str]:
    """By way of the open folder, since a socket's path has about a hundred bytes at most."""
    opened = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{opened}/caches.sock"
    finally:
        os.close(opened)


def _run(argv: tuple[str, ...], environ: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env=environ, check=False)
    except OSError as error:
        return f"{argv[0]}: {error.strerror}"
    said = done.stderr.decode(errors="replace").strip().splitlines()
    # Some releases of sysctl exit with 0 when they cannot write.
    complaints = [line for line in said if done.returncode or line.startswith("sysctl:")]
    return complaints[-1][:300] if complaints else f"{argv[0]} exited with {done.returncode}" if done.returncode else ""
