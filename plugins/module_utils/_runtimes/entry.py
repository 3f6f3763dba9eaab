"""The first program in a job's container: it runs the engine's starters, and ends them if the keeper vanishes.

Each argument is one starter, as shell words after its own NAME=value words. The job's variables come as JSON on the
standard input, where no runtime evaluates or records them.
"""

# A program of its own, which has no AnsibleModule to print or exit through.
# pylint: disable=ansible-bad-function

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import threading

_JOB_FOLDER = os.path.abspath(os.path.join(__file__, "../../../.."))


def _connect() -> socket.socket:
    """The keeper takes a connection for a rank's only once it has introduced itself, which this one never does."""
    keeper = socket.socket(socket.AF_UNIX)
    folder = os.open(_JOB_FOLDER, os.O_PATH)
    keeper.connect(f"/proc/self/fd/{folder}/ranks.sock")
    os.close(folder)
    return keeper


def _start(line: str, environ: dict[str, str]) -> subprocess.Popen[bytes]:
    argv, own = shlex.split(line), {}
    while not argv[0].startswith("/"):
        name, _sign, value = argv.pop(0).partition("=")
        own[name] = value
    return subprocess.Popen(argv, stdin=subprocess.DEVNULL, env={**environ, **own})


def main() -> int:
    environ = {**os.environ, **json.load(sys.stdin)}
    keeper = _connect()
    starters = [_start(line, environ) for line in sys.argv[1:]]

    def pass_on(number: int, _frame: object = None) -> None:
        for starter in starters:
            starter.send_signal(number)

    def outlast_keeper() -> None:
        with contextlib.suppress(OSError):
            keeper.recv(1)
        pass_on(signal.SIGTERM)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, pass_on)
    threading.Thread(target=outlast_keeper, daemon=True).start()
    code = next(filter(None, [starter.wait() for starter in starters]), 0)
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    try:
        sys.exit(main())
    except OSError as error:
        sys.exit(f"muster: the container cannot start the job: {error}")
