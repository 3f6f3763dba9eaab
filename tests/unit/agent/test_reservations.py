"""Real sockets, with GPUs of made-up names."""

import contextlib
import uuid

import pytest

from ansible_collections.muster.train.plugins.module_utils._job import notices
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._node import reservations
from ansible_collections.muster.train.plugins.module_utils._node.gpus import Gpu


@pytest.fixture
def gpu():
    return Gpu("3", f"GPU-{uuid.uuid4()}")


@pytest.fixture
def post():
    with contextlib.ExitStack() as held:

        def post(launch="", name="run1", owner="ada", ticket=-1):
            posting = reservations.Posting(launch or uuid.uuid4().hex, name, owner, "torchrun", ticket)
            return held.enter_context(contextlib.closing(posting))

        yield post


def test_one_launch_gets_a_gpu_until_it_lets_go(gpu, post):
    first, second = post(), post()
    assert first.hold([gpu.uuid])
    assert not second.hold([gpu.uuid])
    first.close()
    second.close()
    assert post().hold([gpu.uuid])


def test_two_hosts_of_one_launch_on_one_machine_may_share_a_gpu(gpu, post):
    launch = uuid.uuid4().hex
    assert [post(launch).hold([gpu.uuid]) for _host in range(2)] == [True, True]


def test_a_refusal_names_the_holder_in_text_that_cannot_steer_a_terminal(gpu, post):
    post(name="n" * 64, owner="Zoë\x1b[2J van\nDam" + "!" * 200).hold([gpu.uuid])
    with pytest.raises(Refusal, match=r"GPU 3 \(held by n{64} of Zoë van Dam!+\)"):
        reservations.require_free([gpu], reservations.read())


def test_a_gpu_is_kept_for_the_first_that_waits(gpu, post):
    late, early = post(ticket=20), post(name="early", ticket=10)
    for each in (late, early):
        each.want([gpu.uuid])
    assert notices.available(early.notice, reservations.read(), [gpu.uuid]) == (gpu.uuid,)
    assert notices.available(late.notice, reservations.read(), [gpu.uuid]) == ()
    with pytest.raises(Refusal, match="kept for early of ada"):
        reservations.require_free([gpu], reservations.read())

    early.want([])
    assert notices.available(late.notice, reservations.read(), [gpu.uuid]) == (gpu.uuid,)
