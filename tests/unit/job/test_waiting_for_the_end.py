"""What a wait does with a launch's agent that it finds beside a job that has ended."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._operations.base import Target
from ansible_collections.muster.train.plugins.module_utils._operations.watch import Cursor, Watch

TESTS = Path(__file__).resolve().parents[2]
RECORD = Target("chaos", "blade1", str(TESTS / "fixtures/format-1")).folder.load(4)
PENDING = """
import sys
from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._agent import notes
with notes.noted(JobFolder(sys.argv[1], ""), *sys.argv[2:]):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize(("launch", "is_ended"), [(RECORD.launch.id, True), ("a-heal", False)])
def test_that_of_the_same_launch_is_ended_and_that_of_a_heal_is_not(tmp_path, launch, is_ended):
    target, pipe = Target("chaos", "blade1", str(tmp_path)), subprocess.PIPE
    target.folder.save(replace(RECORD, keeper=None, guardian=None))
    argv = [sys.executable, "-c", PENDING, target.folder.root, launch, RECORD.launch.origin, RECORD.launch.owner]
    with subprocess.Popen(argv, cwd=TESTS.parent / "playbooks/collections", stdin=pipe, stdout=pipe) as pending:
        pending.stdout.readline()
        watch = Watch(target, until_started=False, only_master=False, longest=0, output_after=0, cursor=Cursor())

        assert watch.perform().over
        assert (pending.poll() is not None) == is_ended
