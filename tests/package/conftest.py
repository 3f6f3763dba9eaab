import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tools import checkout
from tools.lab.lab import ROOT


@dataclass
class User:
    """Somebody with the collection installed and no Ansible setting, who works in their home on two local nodes."""

    home: Path
    collection: Path
    tools: Path | None = None

    def run(self, *argv, rc=0):
        environment = checkout.default_settings(self.home, self.tools)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(argv, cwd=self.home, env=environment, check=False, timeout=600, **streams)
        assert done.returncode == rc, done.stdout
        return done.stdout

    def documentation(self, *words):
        output = self.run("ansible-doc", "--json", *words)
        return json.loads(output[output.index("{\n") :])

    def play(self, playbook, *options, rc=0, **variables):
        """Returns the output."""
        target = playbook if isinstance(playbook, Path) else f"muster.train.{playbook}"
        extra = json.dumps({"job_result_file": "result.json", **variables})
        inventory = self.collection / "inventories/local"
        return self.run("ansible-playbook", target, "-i", inventory, "-e", extra, *options, rc=rc)

    @property
    def result(self):
        return json.loads((self.home / "result.json").read_text())


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    return checkout.archive(tmp_path_factory.mktemp("archive"))


@pytest.fixture(scope="session")
def installed(archive, tmp_path_factory):
    return checkout.install(archive, tmp_path_factory.mktemp("installed"))


@pytest.fixture
def user(installed, tmp_path):
    collection = tmp_path / ".ansible/collections/ansible_collections/muster/train"
    shutil.copytree(installed, collection)
    shutil.copy(ROOT / "tests/lab/programs/puppet.py", tmp_path)
    user = User(tmp_path, collection)
    yield user
    for job in tmp_path.glob(".local/state/muster/jobs/*"):
        records = (json.loads(path.read_text()) for path in job.glob("*/*/record.json"))
        if any(not record["outcome"] for record in records):
            user.play("stop", job_name=job.name)
