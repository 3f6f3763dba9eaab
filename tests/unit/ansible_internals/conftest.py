"""Real plays on this machine. `MUSTER_ANSIBLE_PLAYBOOK` names the `ansible-playbook` of another ansible-core."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tools.lab.lab import ROOT

ANSIBLE_PLAYBOOK = os.environ.get("MUSTER_ANSIBLE_PLAYBOOK", f"{Path(sys.executable).parent}/ansible-playbook")

# An action that evaluates a Python expression, and appends its value to a file.
PROBE = """
import json
from pathlib import Path
from ansible.plugins.action import ActionBase
from ansible_collections.muster.train.plugins.plugin_utils._ansible import command_line, connection, plugin, scratch
from ansible_collections.muster.train.plugins.plugin_utils._ansible.play_task import PlayTask
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables

def silent(link, command):
    try:
        return link.run(command, b"x", 0.2)
    except TimeoutError:
        return "silent"

class ActionModule(ActionBase):
    def run(self, tmp=None, task_vars=None):
        names = {
            "task": PlayTask(self, task_vars),
            "connection": connection,
            "variables": Variables(task_vars, plugin.templar_of(self)),
            "connect": lambda: connection.TaskConnection(self, task_vars["inventory_hostname"]),
            "scratch": scratch,
            "command_line": command_line,
            "Path": Path,
            "Variables": Variables,
            "silent": silent,
        }
        line = json.dumps(eval(self._task.args["expression"], names), default=str)
        with open("seen", "a") as file:
            file.write(line + "\\n")
        return {}
"""
# In place of ssh: notes its arguments, and runs the command here.
SSH = '#!/bin/sh\necho "$@" >>"$0.calls"\nfor last; do :; done\nexec sh -c "$last"\n'
# In place of sudo and su: runs the command, which is the last argument, as the same user.
BECOME = '#!/bin/sh\nfor last; do :; done\nexec sh -c "$last"\n'


@pytest.fixture
def play(tmp_path):
    """Runs tasks, and returns what the probes among them saw."""
    (tmp_path / "action_plugins").mkdir()
    (tmp_path / "action_plugins/probe.py").write_text(PROBE)
    for name, text in (("ssh", SSH), ("become", BECOME), ("seen", "")):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o700)
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")},
        "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "playbooks/collections"),
        "ANSIBLE_HOME": str(tmp_path / "home"),
        "ANSIBLE_REMOTE_TMP": str(tmp_path / "remote"),
        "ANSIBLE_SSH_EXECUTABLE": str(tmp_path / "ssh"),
        "ANSIBLE_BECOME_EXE": str(tmp_path / "become"),
        "ANSIBLE_BECOME_ALLOW_SAME_USER": "true",
        "ANSIBLE_KEEP_REMOTE_FILES": "true",
        "LC_ALL": "C.UTF-8",
    }

    def run(*tasks, options=(), hosts="a", inventory="a,b,c"):
        book = [{"hosts": hosts, "gather_facts": False, "connection": "local", "tasks": tasks}]
        (tmp_path / "play.yml").write_text(json.dumps(book))
        argv = [ANSIBLE_PLAYBOOK, "play.yml", *(("-i", inventory) if inventory else ()), *options]
        done = subprocess.run(
            argv, cwd=tmp_path, env=environment, input="", capture_output=True, text=True, check=False
        )
        (tmp_path / "output").write_text(done.stdout)
        assert done.returncode == 0, done.stdout + done.stderr
        return [json.loads(line) for line in (tmp_path / "seen").read_text().splitlines()]

    return run
