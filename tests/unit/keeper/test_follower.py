"""A worker's end of the link, with connections that the test speaks on."""

from types import SimpleNamespace

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.codec import encode
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member, NodeStatus
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.link import follower
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import (
    BEAT,
    FENCE,
    SLACK,
    Order,
    Phase,
    Report,
    Step,
)
from tools.chaos.simulation.network import Pipe

LEASE = 60


@pytest.fixture
def worker(monkeypatch):
    worker = SimpleNamespace(clock=100.0, masters_ends=[])

    def dial(_loop, _address, _key, host, on_message):
        near, far = Pipe(host, on_message), Pipe("a", print)
        near.peer, far.peer = far, near
        worker.masters_ends.append(far)
        return near

    def turn(seconds=0):
        worker.clock += seconds
        return worker.link.exchange(Report(1, Phase.RUNNING, NodeStatus("b", 1)), 0, worker.clock)

    def tell(connection, order, masters_clock):
        worker.masters_ends[connection].send({"order": encode(order), "now": masters_clock})
        worker.masters_ends[connection].peer.read()

    monkeypatch.setattr(follower, "dial", dial)
    launch = Launch("l", "l", "ada", 1, (Member("a", "a", "", 1), Member("b", "b", "", 1)), 1, 2)
    loop = SimpleNamespace(now=lambda: worker.clock)
    worker.link = follower.Follower(loop, Settings("job", lease=LEASE), launch, "key", "b")
    worker.turn, worker.tell = turn, tell
    turn()
    tell(0, Order(1, Step.SWEEP), 7000)
    return worker


def test_a_greeting_that_was_overtaken_does_not_bring_an_old_order_back(worker):
    worker.turn(4 * BEAT)  # the quiet connection makes it dial again
    worker.tell(0, Order(2, Step.RUN), 7002)
    worker.tell(1, Order(1, Step.SWEEP), 7001)

    assert worker.turn() == Order(2, Step.RUN)


def test_a_worker_that_hears_nothing_lengthens_no_lease_though_the_master_hears_it(worker):
    for _beat in range(20):
        worker.turn(BEAT)

    assert max(message["seen"] for message in worker.masters_ends[0].inbox) == 7000 + BEAT
    assert worker.link.fence.of(["a"]) == 100 + BEAT + LEASE + SLACK + FENCE


def test_a_master_that_has_closed_its_connection_does_not_run_out_its_lease(worker):
    worker.masters_ends[0].close()
    worker.masters_ends[0].peer.read()
    worker.turn(1)

    assert worker.link.fence.of(["a"]) == 101 + FENCE
    assert worker.link.fence.of(["a", "another"]) > 100 + LEASE
