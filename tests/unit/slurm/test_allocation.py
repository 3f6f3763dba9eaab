"""What a batch script asks of Slurm, in the cases that the lab cannot bring about at the right moment."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._backends.slurm.allocation import Allocation
from ansible_collections.muster.train.plugins.module_utils._backends.slurm.client import Entry, Fate, Slurm


@pytest.fixture
def calls(monkeypatch):
    """Slurm shows the job with the first of `shown`, and with the next after each requeue."""

    class Calls(list):
        shown = ()

    made = Calls()

    def run(_self, *argv, script=""):
        made.append(" ".join((*argv, script)))
        requeues = sum("scontrol requeue" in each for each in made)
        return made.shown[requeues - 1] if argv[:3] == ("scontrol", "show", "job") else ""

    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(Slurm, "_run", run)
    return made


@pytest.mark.parametrize(
    ("shown", "goes_on", "requeues"),
    [
        ("JobState=COMPLETING Reason=BeginTime Restarts=1", True, ["Incomplete 7"]),
        ("JobState=COMPLETING Reason=TimeLimit Restarts=0", True, ["Incomplete 7", "7"]),
        ("JobState=COMPLETING Reason=None Restarts=0", False, ["Incomplete 7"]),
    ],
    ids=["requeued", "timed out meanwhile", "cancelled meanwhile"],
)
def test_a_requeue_that_slurm_passes_over_in_silence_is_noticed(submission, calls, shown, goes_on, requeues):
    calls.shown = [shown]
    assert Allocation(submission()).go_on(Fate.RUNNING, ()) is goes_on
    assert [each.removeprefix("scontrol requeue").strip() for each in calls if "requeue" in each] == requeues


def test_a_dependency_that_is_past_does_not_keep_a_node_from_being_excluded(submission, calls):
    assert Allocation(submission(sbatch_dependency="afterok:3")).fits_without(["node4"])
    assert ("--exclude=node4" in calls[0], "afterok" in calls[0]) == (True, False)


def test_a_job_that_another_cluster_of_the_federation_runs_has_not_ended():
    assert Entry("7", "REVOKED").active
