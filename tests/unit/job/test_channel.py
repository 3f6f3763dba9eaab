import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.codec import FormatError
from ansible_collections.muster.train.plugins.module_utils._node.channel import Channel


def pair(worker_key="key"):
    master, worker = Channel("key", is_master=True), Channel(worker_key, is_master=False)
    master.feed(worker.opening)
    worker.feed(master.opening)
    return master, worker


@given(st.lists(st.dictionaries(st.text(), st.text() | st.integers())), st.integers(1, 200))
def test_messages_arrive_whole_however_the_stream_is_cut(messages, size):
    master, worker = pair()
    messages = [{"host": "n1"}, *messages]
    stream = b"".join(map(worker.frame, messages))
    assert [m for at in range(0, len(stream), size) for m in master.feed(stream[at : at + size])] == messages


def test_each_side_refuses_a_peer_with_another_key():
    master, worker = pair("other")
    for sender, receiver in ((master, worker), (worker, master)):
        with pytest.raises(FormatError):
            receiver.feed(sender.frame({}))


def test_a_message_counts_once_in_one_direction_on_one_connection():
    master, worker = pair()
    frame = worker.frame({"stop": True})
    assert master.feed(frame)
    later = Channel("key", is_master=True)
    later.feed(worker.opening)
    for receiver in (master, worker, later):
        with pytest.raises(FormatError):
            receiver.feed(frame)


@given(st.lists(st.binary() | st.sampled_from([b"\n", b" ", b"0" * 32 + b"\n", b"{}"])))
def test_rubbish_never_becomes_a_message(pieces):
    master = Channel("key", is_master=True)
    with contextlib.suppress(FormatError):
        assert not [message for piece in pieces for message in master.feed(piece)]


def test_a_stranger_cannot_fill_the_memory():
    with pytest.raises(FormatError):
        Channel("key", is_master=True).feed(b"x" * 2000)


def test_the_members_of_the_largest_job_fit_the_window_of_a_peer_that_does_not_read():
    master, worker = pair()
    message = {"members": [{"host": f"n{n}", "address": f"10.0.0.{n}", "note": "alike " * 60} for n in range(256)]}

    frame = master.frame(message)

    assert len(frame) < 16 << 10
    assert worker.feed(frame) == [message]
