"""The command from this work tree, in a project folder, with this machine as its node."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tools.lab.lab import ROOT

# In place of ssh: notes its arguments and environment, and runs the command here.
SSH = """#!/bin/sh
echo "$@" >>"$0.calls"; env >"$0.env"
for last; do :; done
exec sh -c "$last"
"""


class Project:
    """`MUSTER_ANSIBLE_PLAYBOOK` names the `ansible-playbook` of another ansible-core to test."""

    def __init__(self, folder):
        self.folder, self.ssh = folder, folder / "ssh"
        self.ssh.write_text(SSH)
        self.ssh.chmod(0o700)
        self.tools = Path(os.environ.get("MUSTER_ANSIBLE_PLAYBOOK", sys.executable)).parent
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "PYTHONPATH": f"{ROOT}/command:{ROOT}/playbooks/collections",
            "ANSIBLE_SSH_EXECUTABLE": str(self.ssh),
        }

    def inventory(self, **hosts):
        (self.folder / "inventory.yml").write_text(json.dumps({"all": {"hosts": hosts}}))

    def muster(self, *words, status=0):
        return self.run(self.tools / "python", "-m", "muster_train", *words, status=status)

    def playbook(self, name, *words, status=0):
        book = ROOT / f"playbooks/{name}.yml"
        return self.run(self.tools / "ansible-playbook", book, "-i", "inventory.yml", *words, status=status)

    def run(self, *argv, status=0):
        done = subprocess.run(
            argv,
            cwd=self.folder,
            env=self.environment,
            input=b"",
            capture_output=True,
            start_new_session=True,
            timeout=180,
            check=False,
        )
        said = (done.stdout + done.stderr).decode()
        assert done.returncode == status, said
        return said


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
