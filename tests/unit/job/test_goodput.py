"""A job's time by use across its attempts, the training that was repeated, and a restart that has not resumed."""

from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.checkpoint import Checkpoint, CheckpointStatus
from ansible_collections.muster.train.plugins.module_utils._job.goodput import carried_on
from ansible_collections.muster.train.plugins.module_utils._job.health import Health, Watched
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member, NodeStatus, Outcome, State
from ansible_collections.muster.train.plugins.module_utils._job.record import Earlier, Machine, NodeView, Record
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._job.steps import Steps
from ansible_collections.muster.train.plugins.module_utils._keeper.link import handover
from ansible_collections.muster.train.plugins.plugin_utils._output.describe import describe_job

LAUNCH = Launch("l", "l", "ada", 1, (Member("n0", "127.0.0.1", "lo", 1), Member("n1", "127.0.0.1", "lo", 1)), 1, 2)


def saved(step, time=0):
    return Checkpoint("/out/ckpt", step, time, ("n0", "n1"), "file")


def ran(first, last, given=None, **steps):
    """An attempt that has logged each step, and taken a second for it."""
    logged = Steps(
        **{"counter": "c", "count": last - first + 1, "seconds": last - first, **steps}, first=first, last=last
    )
    training = last - first + logged.before + logged.after
    return {
        "watched": Watched(Health(), {"training": training}, steps=logged),
        "checkpoints": CheckpointStatus(given, given),
    }


def spent(**seconds):
    return {"watched": Watched(Health(), seconds)}


def last_record(*attempts, pause=0):
    record, now = None, 100
    for number, fields in enumerate(attempts, 1):
        earlier = carried_on(record) if record else Earlier()
        record = Record(
            1, number, LAUNCH, Settings("job"), Machine("m", "b"), NodeStatus("n0", 0), now, earlier=earlier
        )
        end = now + (sum(fields["watched"].spent.values()) if "watched" in fields else 5)
        record = replace(record, **{"started_at": now, "ended_at": end, "outcome": Outcome(State.FAILED), **fields})
        now = end + pause
    return record


def job_of(*records):
    return merge([NodeView(each.node.host, record=Record.loads(each.dumps()), clock=1000) for each in records])


def result(*attempts, pause=0):
    return job_of(last_record(*attempts, pause=pause)).as_result()


def test_pauses_and_repeated_training_are_no_goodput():
    found = result(ran(0, 100), {}, ran(60, 160), pause=10)
    assert found["time_spent"] == {
        "training": 160,
        "redone": 40,
        "startup": 5,
        "restarts": 20,
        "hangs": 0,
        "waiting": 0,
    }
    assert found["goodput"] == round(160 / 225, 3)
    assert [(each["first_step"], each["last_step"]) for each in found["history"]] == [(0, 100), (None, None), (60, 160)]
    assert found["progress"]["step"] == 160


@pytest.mark.parametrize(
    ("attempts", "seconds"),
    [
        ([spent(training=50)], 0),
        ([ran(1, 100), ran(101, 200)], 0),
        ([ran(10, 100, before=10, after=7), ran(10, 20)], 107),
        ([ran(0, 120), ran(0, 30), ran(100, 110)], 50),
        ([ran(0, 100), ran(50, 70), ran(50, 80), ran(50, 200)], 100),
        ([ran(100, 200, after=90, count=2), ran(300, 400, saved(200), count=2)], 90),
        ([ran(0, 100), spent(training=3), ran(100, 110)], 3),
        ([ran(0, 100), spent(training=3)], 0),
        ([spent(training=50), spent(training=50)], None),
        ([ran(0, 100), spent(training=500)], None),
        ([ran(0, 100), ran(0, 100, counter="other")], None),
        ([ran(0, 100, rises=False), ran(0, 50)], None),
        ([ran(1, 100, epoch=0), ran(1, 50, epoch=1)], None),
        ([ran(1, 100), ran(1, 50, says_resumed=True)], None),
    ],
)
def test_each_step_counts_once_and_what_the_steps_cannot_tell_is_null(attempts, seconds):
    found = result(*attempts)
    assert (found["time_spent"]["redone"], found["goodput"] is None) == (seconds, seconds is None)


def test_a_record_does_not_grow_with_the_attempts_and_loses_none_of_their_time():
    attempts = [{}, {}, *(ran(80 * n, 80 * n + 100) for n in range(50))]
    record = last_record(*attempts, pause=1)
    assert len(record.earlier.all) == 11
    spent = job_of(record).time_spent
    assert [spent[use] for use in ("training", "redone", "startup", "restarts")] == [4020, 980, 10, 51]
    assert result(*attempts, ran(0, 10))["time_spent"]["training"] == 10


def test_it_is_unknown_with_neither_collectives_nor_steps_and_where_only_a_lost_master_knew():
    assert result({})["time_spent"] is None
    assert result({"node": NodeStatus("n1", 1), "outcome": None}, ran(0, 10))["time_spent"] is None


def test_a_worker_knows_more_than_the_last_record_of_a_master_that_has_died():
    master = last_record({**ran(0, 50), "outcome": None})
    worker = last_record({**ran(0, 90), "node": NodeStatus("n1", 1), "outcome": Outcome(State.LOST, by_master=False)})
    found = job_of(master, worker).as_result()
    assert (found["history"][0]["last_step"], found["time_spent"]["training"]) == (90, 90)


@pytest.mark.parametrize(("heals", "is_whole"), [(1, True), (2, False)])
def test_a_new_master_learns_of_the_earlier_attempts_on_its_own_clock(monkeypatch, heals, is_whole):
    healed = replace(LAUNCH, id="l_1", heals=heals, first_attempt=3)
    worker, master = handover.Handover(healed), handover.Handover(healed)
    monkeypatch.setattr(handover, "latest", lambda _folder: (last_record(ran(0, 50), ran(40, 90)), ""))
    worker.read(None)
    monkeypatch.setattr(handover.time, "time", lambda: 200)
    message, nothing = worker.message(), master.message()
    monkeypatch.setattr(handover.time, "time", lambda: 9200)
    master.hear(message)
    master.hear(nothing)
    earlier = master.earlier
    assert ([past.span for past in earlier.all], earlier.began_at) == ([(0, 50), (40, 90)], 9100)
    assert earlier.is_whole is is_whole


LOWER_SAVE = {"checkpoints": CheckpointStatus(saved(100, 10), saved(100, 10), setback=50)}


@pytest.mark.parametrize(
    ("attempts", "words"),
    [
        ([ran(0, 120), ran(0, 2, saved(None))], "from step 0 again"),
        ([ran(10, 120), ran(10, 10, saved(None))], "from step 10 again"),
        ([ran(4, 120, is_sure=False), ran(6, 9, saved(100), is_sure=False)], "from step 6 again"),
        ([ran(1, 120), ran(51, 52, saved(100), says_resumed=True)], "from step 51 again"),
        ([{}, ran(1, 1, saved(100))], "from step 1 again"),
        ([{}, LOWER_SAVE], "has saved step 50"),
        ([ran(1, 120), ran(1, 5)], None),
        ([ran(1, 5, saved(100))], None),
        ([ran(1, 120), ran(101, 105, saved(100))], None),
        ([ran(0, 120), ran(99, 105, saved(100))], None),
        ([ran(0, 120), ran(0, 0, saved(100))], None),
        ([ran(1, 120), ran(101, 105, saved(4096000))], None),
        ([ran(1, 120), ran(101, 110), ran(101, 105, saved(None))], None),
        ([ran(101, 120, saved(None)), ran(101, 105, saved(None))], None),
        ([ran(1, 120), ran(1, 5, saved(100), says_resumed=True)], None),
        ([ran(1, 120, epoch=1), ran(1, 5, saved(None), epoch=2)], None),
        ([ran(1, 120), ran(1, 5, saved(100), counter="bar of 9", is_sure=False)], None),
    ],
)
def test_a_restart_that_ignores_its_checkpoint_is_named_and_no_other(attempts, words):
    told = result(*attempts)["started_over"]
    assert all(each in told for each in (words, "/out/ckpt", "job_resume_args")) if words else told is None


def test_status_shows_the_checkpoint_the_kept_copies_and_each_attempts_steps():
    status = CheckpointStatus(saved(100, 910), saved(100), 3 << 20, ("Set aside: x.",))
    job = job_of(last_record(ran(1, 120), {**ran(1, 5), "checkpoints": status}))
    assert job.as_result()["checkpoint"] == {"path": "/out/ckpt", "step": 100, "age": 90, "hosts": ["n0", "n1"]}
    text = describe_job(job, [], history=True)
    for words in ("step 100, saved 1m30s ago, on n0, n1", "3.00 MiB", "Set aside: x.", "repeated 1m59s", " 1-120 "):
        assert words in text
    assert "Warning: Attempt 2 trains from step 1 again" in text
