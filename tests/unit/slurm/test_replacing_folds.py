"""What the operations do to a job of three waiting folds, against a stand-in for Slurm's queue."""

import base64
import errno
import io
import json
import re
import tarfile
import time
import uuid
from dataclasses import replace
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._backends.slurm import stop
from ansible_collections.muster.train.plugins.module_utils._backends.slurm.client import Entry, Queue
from ansible_collections.muster.train.plugins.module_utils._backends.slurm.login import LOGIN
from ansible_collections.muster.train.plugins.module_utils._backends.slurm.submission import Submission
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._node.tail import LogQuery
from ansible_collections.muster.train.plugins.module_utils._operations.base import Target
from ansible_collections.muster.train.plugins.module_utils._operations.clean import Clean
from ansible_collections.muster.train.plugins.module_utils._operations.follow import Follow
from ansible_collections.muster.train.plugins.module_utils._operations.look import Look
from ansible_collections.muster.train.plugins.module_utils._operations.source import Archive
from ansible_collections.muster.train.plugins.module_utils._operations.stop import Stop
from ansible_collections.muster.train.plugins.module_utils._operations.submit import Submit
from ansible_collections.muster.train.plugins.module_utils._operations.tail import ReadLogs
from ansible_collections.muster.train.plugins.module_utils._operations.watch import Cursor, Watch


class StandIn:
    def __init__(self):
        self.entries = []

    def queue(self):
        return Queue(tuple(self.entries), time.time())

    def require_own_cluster(self):
        pass

    def submit(self, path, *options):
        lane = re.search(r"lane-\d+", " ".join(options))[0]
        launch = Path(path).stem.removeprefix("job-")
        self.entries.append(Entry(str(len(self.entries)), "PENDING", name=f"cv.{lane}", launch=launch))
        return self.entries[-1].job_id

    def cancel(self, job_ids, *_options):
        self.entries = [replace(each, state="CANCELLED") if each.job_id in job_ids else each for each in self.entries]

    def waiting(self):
        return {entry.job_id: entry.name for entry in self.entries if entry.active}


@pytest.fixture
def slurm(monkeypatch):
    monkeypatch.setitem(vars(LOGIN), "slurm", StandIn())
    LOGIN.look_again()
    yield LOGIN.slurm
    LOGIN.look_again()


@pytest.fixture
def submit(slurm, tmp_path):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("train.py"))
    archive = Archive(base64.b64encode(packed.getvalue()).decode())

    def submit(folds, source="first", *, check_mode=False):
        options, runs = {"folds_parallel": 3, "sbatch_check": False}, {f"fold-{fold}": {} for fold in folds}
        given = {"source": source, "state_dir": str(tmp_path), "options": options, "runs": runs}
        settings = Settings("cv", command=("train.py",), backend="slurm", workload="folds", **given)
        flags = {"replace": True, "force": True, "check_mode": check_mode}
        return Submit(settings, "login", uuid.uuid4().hex, "ada", {}, archive=archive, **flags).perform()

    submit("012")
    return submit


def test_the_other_folds_go_on_and_the_new_one_takes_the_free_lane(submit, slurm):
    assert submit("1").names == ("cv.fold-1",)
    assert slurm.waiting() == {"0": "cv.lane-1", "2": "cv.lane-3", "3": "cv.lane-2"}


def test_check_mode_names_the_folds_that_would_be_stopped(submit, slurm):
    assert submit("123", check_mode=True).replaced == ("cv.fold-1", "cv.fold-2")
    assert list(slurm.waiting()) == ["0", "1", "2"]


def test_a_fold_gets_a_new_source_while_the_others_keep_theirs(submit, slurm, tmp_path):
    submit("1", source="second")
    assert list(slurm.waiting()) == ["0", "2", "3"]
    sources = [Submission.load(f"{tmp_path}/jobs/cv.fold-{fold}/login").source_dir for fold in "012"]
    digests = [json.loads(Path(f"{source}.json").read_text())["digest"] for source in sources]
    assert digests == ["first", "second", "first"]
    assert all(Path(source, "train.py").exists() for source in sources)


@pytest.mark.usefixtures("submit")
def test_a_stop_that_cannot_be_recorded_still_cancels(slurm, tmp_path, monkeypatch):
    def read_only(*_arguments):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(stop, "record_stop", read_only)
    Stop(Target("cv", "login", str(tmp_path)), "ada").perform()
    assert slurm.waiting() == {}


def test_the_result_has_a_row_for_each_fold_of_every_list(submit, slurm):
    slurm.cancel(["2"])
    LOGIN.look_again()
    result = merge([submit("1").view]).as_result()
    rows = [(row["fold"], row["name"], row["state"], row["slurm"]["job_id"]) for row in result["folds"]]
    assert rows == [
        ("0", "cv.fold-0", "pending", "0"),
        ("1", "cv.fold-1", "pending", "3"),
        ("2", "cv.fold-2", "stopped", "2"),
    ]
    assert (result["engine"], result["folds"][0]["unstaged"], result["folds"][0]["nodes"]) == ("folds", [], [])


@pytest.mark.usefixtures("submit")
def test_logs_show_each_folds_first_node_and_follow_all_nodes(tmp_path):
    target, query = Target("cv", "login", str(tmp_path)), LogQuery(None, None, 5)
    assert ReadLogs(target, query).perform().lines == ("Nothing has run yet.",)
    for fold, node in (("0", "a"), ("0", "b"), ("2", "c")):
        log = Path(Submission.load(f"{tmp_path}/jobs/cv.fold-{fold}/login").node_folder(node).node_log(1))
        log.parent.mkdir(parents=True)
        log.write_text(f"from {node}\n")

    tail = ReadLogs(target, query).perform()
    assert [line.partition(":")[0] for line in tail.lines] == [
        *("--- cv.fold-0, a, attempt 1", "from a", "--- cv.fold-2, c, attempt 1", "from c"),
    ]
    assert [file.host for file in tail.files] == ["a", "b", "c"]
    assert ReadLogs(target, replace(query, nodes=("b",))).perform().lines[1:] == ("from b",)
    pieces = Follow(target, query, whole_launch=True, position=None, longest=0).perform().pieces
    assert [(each.file.job, each.text) for each in pieces] == [
        *(("cv.fold-0", "from a"), ("cv.fold-0", "from b"), ("cv.fold-2", "from c")),
    ]


@pytest.mark.usefixtures("submit")
def test_a_wait_tells_each_change_of_the_folds_once_and_ends_with_the_last(slurm, tmp_path):
    def watch(cursor):
        target = Target("cv", "login", str(tmp_path))
        return Watch(target, until_started=False, only_master=True, longest=0, output_after=1, cursor=cursor).perform()

    first = watch(Cursor())
    assert (first.over, first.lines, watch(first.cursor).lines) == (False, ("pending: fold-0, fold-1, fold-2",), ())
    slurm.cancel(["0", "1", "2"])
    last = watch(first.cursor)
    assert (last.over, last.lines) == (True, ("stopped: fold-0, fold-1, fold-2",))


@pytest.mark.usefixtures("submit")
def test_a_cleaned_fold_keeps_its_end_and_cleaning_all_leaves_nothing(tmp_path):
    target = Target("cv", "login", str(tmp_path))
    target.folder.claim(replace(target.folder.load_claim(), keeper=None))  # the process that submitted has ended
    Stop(target, "ada").perform()
    Clean(replace(target, name="cv.fold-1"), "ada").perform()
    job = merge([Look(target).perform()])
    assert (job.state.value, list(job.folds)) == ("stopped", ["0", "2"])
    Clean(target, "ada").perform()
    assert list((tmp_path / "jobs").iterdir()) == []


def test_folds_with_the_default_output_folders_have_none_in_common_with_other_jobs(submit):
    assert submit("1").view.record.output_dir == ""
