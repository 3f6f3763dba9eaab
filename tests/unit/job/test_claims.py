"""A job is found by the claim that its keeper holds, when its folder says nothing."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.record import Placement, Waiting
from ansible_collections.muster.train.plugins.module_utils._job.waiting import HANDED_OVER
from ansible_collections.muster.train.plugins.module_utils._node import journal, processes
from ansible_collections.muster.train.plugins.module_utils._operations.base import Target
from ansible_collections.muster.train.plugins.module_utils._operations.look import ListJobs, Look
from ansible_collections.muster.train.plugins.module_utils._operations.stop import Stop

TESTS = Path(__file__).resolve().parents[2]
RECORD = Target("chaos", "blade1", str(TESTS / "fixtures/format-1")).folder.load(4)
KEEPER = """
import sys
from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._node import claims, processes
processes.retitle("muster.train keeper chaos")
claims.hold(JobFolder(input(), ""))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def target(tmp_path):
    """A job that has a stand-in for its keeper, and whose folder is gone."""
    target, collections = Target("chaos", "blade1", str(tmp_path)), TESTS.parent / "playbooks/collections"
    argv, pipe = [sys.executable, "-c", KEEPER], subprocess.PIPE
    with subprocess.Popen(argv, cwd=collections, stdin=pipe, stdout=pipe, text=True) as keeper:
        machine, process = processes.this_machine(), processes.identify(keeper.pid)
        Path(target.folder.root).mkdir(parents=True)
        target.folder.claim(replace(RECORD, outcome=None, machine=machine, keeper=process, guardian=None))
        print(target.folder.root, file=keeper.stdin, flush=True)
        keeper.stdout.readline()
        shutil.rmtree(tmp_path / "jobs")
        yield target


def test_it_is_seen_and_listed_in_its_own_state_folder_alone(target, tmp_path):
    view = Look(target).perform()
    assert (view.alive, view.record.launch) == (True, RECORD.launch)
    assert list(ListJobs(target.host, target.state_dir, 5).perform().jobs) == ["chaos"]
    assert ListJobs(target.host, str(tmp_path / "other"), 5).perform().jobs == {}
    assert Look(replace(target, host="blade2")).perform().record is None


def test_the_record_of_its_wait_does_not_hide_it(target):
    folder, attempt = target.folder, RECORD.attempt
    Path(folder.root).mkdir(parents=True)
    journal.save(folder, replace(RECORD, outcome=HANDED_OVER, guardian=None, waiting=Waiting(attempts={"": attempt})))
    journal.append(folder, [Placement("", attempt, (target.host,), is_over=True)])

    view = Look(target).perform()
    assert (view.alive, view.record.waiting) == (True, None)


def test_the_record_of_an_earlier_launch_does_not_hide_it(target):
    folder = target.folder
    folder.save(replace(RECORD, attempt=RECORD.attempt - 1, launch=replace(RECORD.launch, id="earlier")))
    Path(folder.claim_path).write_text(RECORD.dumps())

    view = Look(target).perform()
    assert (view.alive, view.attempt, view.record.launch) == (True, RECORD.attempt, RECORD.launch)


def test_it_is_stopped(target):
    assert Stop(target, RECORD.launch.owner).perform().changed
    assert not Look(target).perform().alive
