import pytest

from ansible_collections.muster.train.plugins.module_utils._backends.slurm import lanes
from ansible_collections.muster.train.plugins.module_utils._backends.slurm.client import Entry, Queue
from ansible_collections.muster.train.plugins.module_utils._backends.slurm.policy import (
    decide,
    exit_code,
    interruption,
)
from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind, Outcome, State
from ansible_collections.muster.train.plugins.module_utils._job.record import PastAttempt
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings

WARNED = interruption("warned")
LOST = Cause(Kind.LOST, "gone", host="n1")


def exited(code, host="n1"):
    return Cause(Kind.EXIT, "exited", host=host, exit_code=code)


def ways(causes, max_requeues=50, **settings):
    """What follows each of these endings in turn, with nothing kept in between but what the records hold."""
    job, earlier, found = (
        Settings("a", backend="slurm", options={"sbatch_max_requeues": max_requeues}, **settings),
        [],
        [],
    )
    for number, cause in enumerate(causes, start=1):
        decision = decide(job, earlier, cause, 100)
        earlier.append(PastAttempt(number, decision.outcome.state, decision.outcome.cause, 1, 101))
        found.append(decision.way.value)
    return " ".join(found)


@pytest.mark.parametrize("cause", [WARNED, LOST, exited(124), exited(143), exited(-15)])
def test_interruptions_requeue_up_to_their_own_cap(cause):
    assert ways([cause] * 3, max_requeues=2) == "queue queue end"


def test_crashes_and_requeues_are_counted_apart():
    assert (
        ways([exited(1), WARNED, exited(143), exited(1), exited(1)], 2, max_restarts=2) == "here queue queue here end"
    )


def test_a_crash_is_final_by_default():
    assert ways([exited(1)]) == "end"


def test_fatal_lines_and_codes_that_are_never_retried_end_the_job():
    assert ways([Cause(Kind.FATAL, "NaN")], max_restarts=5) == "end"
    assert ways([exited(143)], max_restarts=5, no_retry_codes=(143,)) == "end"


def test_a_missing_done_file_has_a_third_cap():
    assert ways([None, WARNED, None, None], 1, done_file="done", max_continuations=2) == "queue queue queue end"


def test_the_cap_fails_the_job_and_names_itself():
    outcome = decide(Settings("a", backend="slurm", options={"sbatch_max_requeues": 0}), [], WARNED, 1).outcome
    assert outcome.state is State.FAILED
    assert "sbatch_max_requeues" in outcome.cause.remedy


def job(number, lane, state="PENDING", fold=None):
    return Entry(
        str(number), state, "Dependency" if state == "PENDING" else "", f"cv.lane-{lane}", fold or f"f{number}"
    )


def test_new_folds_go_to_the_emptiest_lanes():
    queued = [job(1, 1, "RUNNING"), job(2, 1), job(3, 2, "FAILED")]
    assert lanes.deal("cv", 2, 4, queued) == ["cv.lane-2", "cv.lane-2", "cv.lane-1", "cv.lane-2"]


@pytest.mark.parametrize(
    ("others", "move"),
    [
        ([job(2, 2, "RUNNING"), job(3, 2), job(4, 2)], ("3", "cv.lane-1")),
        ([job(2, 2, "RUNNING"), job(3, 2), job(4, 1)], None),
        ([job(2, 2, "RUNNING"), job(3, 2, fold="f2")], None),
        (
            [Entry("2", "RUNNING", "", "other.lane-2", "x"), Entry("3", "PENDING", "Dependency", "other.lane-2", "y")],
            None,
        ),
    ],
    ids=["one waits", "the lane has its own", "only a successor waits", "another job's"],
)
def test_an_empty_lane_takes_a_fold_that_waits_elsewhere(others, move):
    assert lanes.refill(Queue((job(1, 1, "RUNNING"), *others), 0), "cv", "f1") == move


def test_quick_exits_beside_an_old_done_file_take_three_allocations():
    settings, history, ways = Settings("job", backend="slurm", done_file="done"), [], []
    for attempt in (1, 2, 3):
        decision = decide(settings, history, None, 1, old_done_file=True)
        history.append(PastAttempt(attempt, decision.outcome.state, decision.outcome.cause, 10, 11))
        ways.append(decision.way.value)
    assert ways == ["queue", "queue", "end"]


@pytest.mark.parametrize(
    ("verdict", "code"),
    [
        (None, 75),
        (Outcome(State.SUCCEEDED), 0),
        (Outcome(State.STOPPED), 1),
        (Outcome(State.FAILED, Cause(Kind.EXIT, "crash", exit_code=3)), 3),
    ],
)
def test_a_job_of_a_chain_exits_with_0_only_when_the_work_is_done(verdict, code):
    assert exit_code(verdict, has_successor=True) == code
