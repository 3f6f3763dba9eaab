"""What job_replace stops, and what check mode says of it."""

import pytest

from tools.lab.slurm import Cluster, SlurmJob


def test_check_mode_names_the_job_that_would_be_replaced(make_job):
    job = make_job(2, job_launcher="direct")
    job.launch("puppet.py").succeeds()

    job.launch("report.py", "--check", job_replace=True).succeeds(f"Would first stop {job.name} on node1, node2")
    assert job.status()["state"] == "running"


@pytest.fixture
def folds(lab):
    """Three folds that wait in Slurm's queue."""
    with Cluster.of(lab).running() as cluster:
        job = SlurmJob(cluster, job_launcher="direct", sbatch_args="--begin=now+1hour", folds_parallel=3)
        try:
            job.submit("report.py", playbook="folds", folds_list="0-2").succeeds()
            yield job
        finally:
            job.close()


def test_replacing_one_fold_leaves_the_others_alone(folds):
    before = set(folds.queue())
    one = {"playbook": "folds", "folds_list": "1", "job_replace": True, "job_args": "--other"}
    folds.submit("report.py", "--check", **one).succeeds(f"would stop {folds.name}.fold-1 and submit")
    folds.submit("train.py", job_source="examples/fsdp", **one).fails("other folds still use the earlier one: 0, 2")
    assert set(folds.queue()) == before

    rows = folds.submit("report.py", **one).succeeds().result["folds"]
    assert [(row["state"], row["attempt"]) for row in rows] == [("pending", 1), ("pending", 2), ("pending", 1)]
    assert len(before & set(folds.queue())) == 2
    assert len({lane for lane, _id, _state in folds.queue()}) == 3


def test_stop_cancels_jobs_whose_folders_are_read_only(folds):
    folds.login.run('chmod -R a-w "$1"*', folds.folder.rpartition("/")[0])
    folds.play("stop")
    folds.login.run('chmod -R u+w "$1"*', folds.folder.rpartition("/")[0])
    assert folds.queue() == []
