"""The two real ends of the link, over loopback, taking turns as a test says."""

import resource
import socket
from contextlib import closing

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member, NodeStatus
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.link.follower import Follower
from ansible_collections.muster.train.plugins.module_utils._keeper.link.leader import Leader
from ansible_collections.muster.train.plugins.module_utils._keeper.loop import Loop
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import BEAT, Phase, Report, Step
from ansible_collections.muster.train.plugins.module_utils._node.processes import uptime

SETTINGS = Settings("job")


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def launch_of(count, listener):
    members = tuple(Member(f"n{rank}", "127.0.0.1", "lo", 1) for rank in range(count))
    return Launch("l", "l", "ada", 1, members, 1, listener.getsockname()[1])


def ready(rank):
    return Report(1, Phase.READY, NodeStatus(f"n{rank}", rank))


def test_a_worker_that_dialled_a_slow_master_twice_keeps_one_of_the_connections(listener):
    launch, master_loop, worker_loop = launch_of(2, listener), Loop(), Loop()
    with (
        closing(Leader(master_loop, SETTINGS, launch, "key", listener)) as leader,
        closing(Follower(worker_loop, SETTINGS, launch, "key", "n1")) as follower,
    ):
        now = uptime()
        follower.exchange(ready(1), 0, now)
        follower.exchange(ready(1), 0, now + BEAT)
        # The worker's clock stands still from here, so it dials no third time.
        for _turn in range(8):
            for loop in (master_loop, master_loop, worker_loop):
                loop.wait(0.02)
            leader.exchange(ready(0), 0, uptime())
            order = follower.exchange(ready(1), 0, now + BEAT)
        assert order.step is Step.RUN


def test_the_master_may_open_a_connection_for_every_member(listener):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, before[1]))
    try:
        Leader(Loop(), SETTINGS, launch_of(1024, listener), "key", listener)
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 2048
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize(("master_is_gone", "blamed"), [(False, "n1"), (True, "n0")])
def test_a_worker_that_is_revoked_just_after_its_master_died_blames_the_master(listener, master_is_gone, blamed):
    launch, loop = launch_of(2, listener), Loop()
    if master_is_gone:
        listener.close()
    with closing(Follower(loop, SETTINGS, launch, "key", "n1")) as follower:
        now = uptime()
        follower.exchange(ready(1), 0, now)
        loop.wait(0.1)
        assert follower.exchange(ready(1), 0, now).outcome is None
        follower.abandon("the keeper was told to terminate")
        assert follower.exchange(ready(1), 0, now).outcome.cause.host == blamed
