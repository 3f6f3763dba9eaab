"""A node compiles what an operation imports, so a job over SSH must not import Slurm's code."""

import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2]
SCRIPT = """
import sys
from ansible_collections.muster.train.plugins.module_utils._operations import base, clean, follow, look, tail, watch
target, query = base.Target("chaos", "blade1", sys.argv[1]), tail.LogQuery(None, None, 1)
assert look.Look(target).perform().record
assert tail.ReadLogs(target, query).perform().view.record
assert follow.Follow(target, query, False, None, 0).perform().position.since
assert clean.Clean(target, None, check_mode=True).perform().changed
assert watch.Watch(target, False, False, 0, 0, watch.Cursor()).perform().over
print(*(name.partition("._backends.")[2] for name in sorted(sys.modules) if "._backends." in name))
"""


def test_the_operations_on_a_job_over_ssh_import_no_other_backend():
    argv = [sys.executable, "-c", SCRIPT, str(TESTS / "fixtures/format-1")]
    said = subprocess.check_output(argv, cwd=TESTS.parent / "playbooks/collections", text=True)
    assert said.split() == ["base", "registry", "ssh"]
