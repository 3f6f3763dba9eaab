"""A job of one node on this machine, with a real guardian, keeper, shims and ranks."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.codec import encode
from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._job.shell_state import ShellState
from ansible_collections.muster.train.plugins.module_utils._keeper.boot import Boot
from ansible_collections.muster.train.plugins.module_utils._node import processes
from ansible_collections.muster.train.plugins.plugin_utils._launch.node_code import node_code
from tools.lab.lab import ROOT
from tools.lab.waiting import until

GUARD = """
import json, sys
from ansible_collections.muster.train.plugins.module_utils._job.codec import decode
from ansible_collections.muster.train.plugins.module_utils._keeper.boot import Boot
from ansible_collections.muster.train.plugins.module_utils._agent.spawn import spawn_keeper
spawn_keeper(decode(Boot, json.load(sys.stdin)))
"""


class LocalJob:
    """Its working directory is `work`. It may be run many times, and each run begins at attempt 1."""

    def __init__(self, path):
        self.path, self.work = path, path / "work"
        self.folder = JobFolder(str(path / "job"), str(path / "job"))
        for name, text in node_code().items():
            self.write(f"../job/code/muster_node/{name}", text.decode())

    def write(self, name, text, mode=0o644):
        file = Path(os.path.normpath(self.work / name))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        file.chmod(mode)
        return file

    def start(self, *command, preload=(), procs=2, secrets=None, shell=None, options=None, **fields):
        self.work.mkdir(exist_ok=True)
        subprocess.run(["sh", "-c", 'rm -rf "$0"/attempt-*', self.folder.root], check=True)
        options = {**(options or {}), **({"job_preload": list(preload)} if preload else {})}
        settings = Settings("job", "direct", command, options=options, **fields)
        launch = Launch("l", "l", "ada", 1, (Member("n0", "127.0.0.1", "lo", procs),), 20001, 20002)
        environ = {"PATH": f"{os.path.dirname(sys.executable)}:{os.defpath}", "LANG": "C.UTF-8"}
        site = Site("n0", str(self.path), os.getuid(), environ, str(self.work), shell=shell or ShellState())
        boot = Boot(settings, launch, site, self.folder, "key", secrets or {}, None, 0, ())
        subprocess.run(
            [sys.executable, "-c", GUARD],
            input=json.dumps(encode(boot)).encode(),
            env={"PYTHONPATH": str(ROOT / "playbooks/collections")},
            check=True,
        )
        return self

    def run(self, *command, **settings):
        return self.start(*command, **settings).wait()

    def wait(self):
        until(lambda: not processes.is_alive(self.record.guardian))
        assert (self.processes(), Path(self.folder.keeper_log).read_text()) == ({}, "")
        return self

    def stop(self):
        processes.send([self.record.keeper], signal.SIGUSR1)
        return self.wait()

    @property
    def record(self):
        return self.folder.load(self.folder.attempts()[-1])

    def log(self, attempt=1, rank=None):
        with suppress(FileNotFoundError):
            path = self.folder.node_log(attempt) if rank is None else self.folder.rank_log(attempt, rank)
            return Path(path).read_text()
        return ""

    def await_log(self, text, attempt=1, times=2):
        until(lambda: self.log(attempt).count(text) >= times)

    def is_warm(self, attempt=1):
        return "[preload] the ranks are forks" in self.log(attempt)

    def processes(self):
        """The command line of each, less those of keeper and guardian."""
        found = {}
        for process in processes.tagged(self.folder.root):
            with suppress(OSError):
                found[process.id] = Path(f"/proc/{process.id.pid}/cmdline").read_text().replace("\0", " ").strip()
        return found

    def find(self, text):
        return [process for process, command in self.processes().items() if text in command]

    def close(self):
        if self.folder.attempts():
            processes.send([self.record.guardian, self.record.keeper], signal.SIGKILL)
            print(self.record.outcome, *map(self.log, self.folder.attempts()), sep="\n")
        processes.kill_all(lambda: processes.tagged(self.folder.root), 30)


@pytest.fixture
def job(tmp_path):
    job = LocalJob(tmp_path)
    yield job
    job.close()
