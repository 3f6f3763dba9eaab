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
def newcomer(monkeypatch, request):
    """It has dialled, and has had no answer yet."""
    worker = SimpleNamespace(clock=100.0, masters_ends=[], is_reachable=True)

    def dial(_loop, _address, _key, host, on_message):
        near, far = Pipe(host, on_message), Pipe("a", print)
        near.peer, far.peer, near.is_accepted = far, near, worker.is_reachable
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
    worker.link = follower.Follower(loop, Settings("job", lease=getattr(request, "param", LEASE)), launch, "key", "b")
    worker.turn, worker.tell = turn, tell
    turn()
    return worker


@pytest.fixture
def worker(newcomer):
    newcomer.tell(0, Order(1, Step.SWEEP), 7000)
    return newcomer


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


@pytest.mark.parametrize(
    ("newcomer", "is_reachable", "dials"),
    [(LEASE, False, 28), (LEASE, True, 10), (10 * LEASE, True, 1)],
    ids=["an outage", "a busy master", "a busy master and a long lease"],
    indirect=["newcomer"],
)
def test_a_quiet_master_is_dialled_on_every_beat_only_while_its_machine_is_silent_too(worker, is_reachable, dials):
    worker.is_reachable = is_reachable
    for _beat in range(30):
        worker.turn(BEAT)

    assert len(worker.masters_ends[1:]) == dials


@pytest.mark.parametrize("was_greeted", [False, True])
@pytest.mark.parametrize(("is_listening", "step"), [(True, Step.GATHER), (False, Step.END)])
def test_a_master_that_drops_slow_handshakes_is_not_taken_for_dead(newcomer, was_greeted, is_listening, step):
    newcomer.is_reachable = is_listening
    if was_greeted:
        newcomer.tell(0, Order(1, Step.GATHER), 7000)
    for _turn in range(4):
        newcomer.masters_ends[-1].close()
        newcomer.masters_ends[-1].peer.read()
        order = newcomer.turn(SLACK + 1)

    assert order.step is step
