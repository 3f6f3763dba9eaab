"""Plays that are forks of one process which has done the imports. Those cost more than the rest of a short play."""

import atexit
import json
import os
import select
import shutil
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path


class PlayServer:
    """Its plays have the Ansible settings of this environment and folder, but for those that plugins read late."""

    def __init__(self, environment: Mapping[str, str], workdir: Path) -> None:
        argv, pipe = [sys.executable, "-P", str(Path(__file__).with_name("play_server.py"))], subprocess.PIPE
        self._process = subprocess.Popen(
            argv, cwd=workdir, env=environment, stdin=pipe, stdout=pipe, text=True, start_new_session=True
        )
        self._turn = threading.Lock()
        atexit.register(self._process.communicate)

    def ask(self, request: object) -> int:
        assert self._process.stdout
        with self._turn:
            print(json.dumps(request), file=self._process.stdin, flush=True)
            return int(self._process.stdout.readline())


class WarmPlay:
    """What a `Play` needs of `subprocess.Popen`."""

    def __init__(self, server: PlayServer, argv: list[str], environment: Mapping[str, str], output: Path) -> None:
        program = shutil.which(argv[0], path=environment["PATH"])
        self.pid = server.ask({"argv": [program, *argv[1:]], "environment": environment, "output": str(output)})
        self.returncode: int | None = None
        self._server, self._end, self._reaping = server, os.pidfd_open(self.pid), threading.Lock()
        weakref.finalize(self, os.close, self._end)

    def poll(self) -> int | None:
        with self._reaping:
            if self.returncode is None and self._ends_within(0):
                self.returncode = self._server.ask(self.pid)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int | None:
        if not self._ends_within(timeout):
            raise subprocess.TimeoutExpired("ansible-playbook", timeout or 0)
        return self.poll()

    def _ends_within(self, seconds: float | None) -> bool:
        ended = select.poll()
        ended.register(self._end, select.POLLIN)
        return bool(ended.poll(None if seconds is None else seconds * 1000))
