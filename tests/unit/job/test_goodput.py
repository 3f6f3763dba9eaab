"""A job's time by use, across its attempts."""

from dataclasses import replace

from ansible_collections.muster.train.plugins.module_utils._job.health import Health, Watched
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member, NodeStatus, Outcome, State
from ansible_collections.muster.train.plugins.module_utils._job.record import Machine, NodeView, PastAttempt, Record
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings

LAUNCH = Launch("l", "l", "ada", 1, (Member("n0", "127.0.0.1", "lo", 1), Member("n1", "127.0.0.1", "lo", 1)), 1, 2)


def attempt(number, start, end, host="n0", **spent):
    record = Record(1, number, LAUNCH, Settings("job"), Machine("m", "b"), NodeStatus(host, 0), start - 1)
    watched = Watched(Health(), spent) if spent else None
    return replace(record, started_at=start, ended_at=end, outcome=Outcome(State.STOPPED), watched=watched)


def view(*records):
    return NodeView(records[-1].node.host, record=records[-1], history=tuple(map(PastAttempt.of, records[:-1])))


def test_the_time_between_attempts_counts_and_another_nodes_clock_does_not():
    master = view(
        attempt(1, 100, 200, training=60, startup=10, hangs=30), attempt(2, 205, 210), attempt(3, 220, 300, training=80)
    )
    worker = view(*(attempt(number, 9000 + number, 9001 + number, "n1") for number in (1, 2, 3)))

    result = merge([worker, master]).as_result()
    assert result["time_spent"] == {"training": 140, "startup": 15, "restarts": 15, "hangs": 30, "waiting": 0}
    assert result["goodput"] == 0.7


def test_an_earlier_launch_does_not_count():
    earlier = replace(attempt(1, 10, 20, hangs=10), launch=replace(LAUNCH, id="k", origin="k"))
    assert merge([view(earlier, attempt(2, 100, 200, training=90, startup=10))]).as_result()["goodput"] == 0.9


def test_it_is_unknown_without_collectives_and_where_an_attempts_account_is_missing():
    lost = replace(attempt(1, 100, 200), outcome=Outcome(State.LOST, by_master=False))
    for node in (view(attempt(1, 100, 200)), view(lost, attempt(2, 300, 400, training=100))):
        assert merge([node]).as_result()["goodput"] is None
