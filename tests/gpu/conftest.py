"""Jobs on this machine's first GPU, over the local connection. The tests fail where that GPU is missing or in use."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tools.lab.controller import Controller
from tools.lab.waiting import until


class Gpu:
    """What the driver says, read without the collection's code."""

    def __init__(self):
        self.uuid, self.model, self.driver = self._ask("--query-gpu=uuid,name,driver_version").split(", ")
        self._idle_mib = self.used_mib()

    def _ask(self, query):
        return subprocess.check_output(
            ["nvidia-smi", "--id=0", query, "--format=csv,noheader,nounits"], text=True
        ).strip()

    def used_mib(self):
        return int(self._ask("--query-gpu=memory.used"))

    def pids(self):
        return self._ask("--query-compute-apps=pid").split()

    def is_empty(self):
        return not self.pids() and self.used_mib() <= self._idle_mib + 64


class LocalJob:
    """A job on the nodes local1, local2 and so on, which all use the one GPU."""

    def __init__(self, folder, name, nodes, settings):
        self.name, self._state = name, folder / "state"
        self.settings = {
            "job_venv": sys.prefix,
            "job_source": str(Path(__file__).parent / "programs"),
            "job_output_dir": str(folder / f"{name}-output"),
            "job_launcher": "direct",
            "job_stop_grace": 10,
            **settings,
        }
        shared = {
            "ansible_connection": "local",
            "ansible_python_interpreter": sys.executable,
            "job_gpus": [0],
            "job_cluster_env": {
                # NCCL refuses two ranks on one GPU unless it takes them to be on different hosts.
                "NCCL_HOSTID": "{{ inventory_hostname }}",
                # After an error torch waits a minute for its flight recorder before it ends the rank.
                "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "500",
            },
        }
        hosts = {f"local{number}": None for number in range(1, nodes + 1)}
        self.controller = Controller(json.dumps({"all": {"hosts": hosts, "vars": shared}}))

    def play(self, playbook, **variables):
        variables = {"job_name": self.name, "job_state_dir": str(self._state), **variables}
        return self.controller.start(playbook, [], {k: v for k, v in variables.items() if v is not None}).wait()

    def launch(self, command, **variables):
        """Run `fsdp` with one of the test programs, or with the bundled example if the command is None."""
        program = {"job_command": command} if command else {"job_source": None}
        return self.play("fsdp", **{**self.settings, **program, **variables})

    def log(self, rank, attempt=1):
        paths = self._state.glob(f"jobs/{self.name}/*/attempt-{attempt}/rank-{rank}.log")
        return "".join(path.read_text() for path in paths)

    def await_log(self, text, rank=0, attempt=1):
        until(lambda: text in self.log(rank, attempt), 90)

    def health(self):
        """From the master's record, which costs no play."""
        record = json.loads((self._state / "jobs" / self.name / "local1/attempt-1/record.json").read_text())
        return (record["watched"] or {}).get("health", {})

    def pid(self, rank):
        return int(re.search(r"^pid (\d+)", self.log(rank), re.MULTILINE)[1])

    def close(self):
        self.play("stop")
        self.controller.close()
        for path in sorted(self._state.glob(f"jobs/{self.name}/*/attempt-*/node.log")):
            print(path, *path.read_text().splitlines()[-40:], sep="\n")  # pytest shows this for a failed test


@pytest.fixture(scope="session")
def gpu():
    try:
        gpu = Gpu()
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.fail(f"These tests need an NVIDIA GPU: {error}", pytrace=False)
    assert not gpu.pids(), "These tests need GPU 0 to themselves."
    return gpu


@pytest.fixture
def make_job(gpu, tmp_path):
    with ExitStack() as cleanup:
        cleanup.callback(until, gpu.is_empty)

        def make(nodes, name="job", **settings):
            job = LocalJob(tmp_path, name, nodes, settings)
            cleanup.callback(job.close)
            return job

        yield make
