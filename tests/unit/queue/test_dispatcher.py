"""The dispatcher of a sweep of five runs, on two hosts whose answers the tests write."""

from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._agent.queue.dispatcher import Dispatcher
from ansible_collections.muster.train.plugins.module_utils._agent.queue.protocol import Report, Step
from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address, Candidate
from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind, Launch, Member, State
from ansible_collections.muster.train.plugins.module_utils._job.record import Waiting
from ansible_collections.muster.train.plugins.module_utils._job.roster import Hello
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings

OFFERS = {"a": ("0",), "b": ("0", "1")}
BROKEN = Cause(Kind.REFUSED, "the disk is full", "a")


def play(*, nodes=1, broken=(), silent=(), offers=OFFERS, is_patient=True, settled=()):
    """Returns the dispatcher after a minute, and the orders that it gave."""
    settings = Settings("s", "torchrun", options={"job_nodes": nodes, "job_gpus_per_node": 1})
    launch = Launch("id", "id", "ada", 1, tuple(Member(host, "", "", 1) for host in offers), 1, 1)
    dispatcher = Dispatcher(settings, launch, Waiting(1, dict.fromkeys("vwxyz", 1), is_patient), 0)
    orders = [dispatcher.order]
    for tick in range(600):
        order = orders[-1]
        for number, host in enumerate(offers, 1):
            hello = Hello(
                Candidate(host, (Address("eth0", f"10.0.0.{number}", 24), Address("lo", "127.0.0.1", 8)), host)
            )
            report = Report(order.turn, offers[host], machine=host, hello=hello, launch=order.launch, settled=settled)
            if not (tick and host in silent):
                dispatcher.hear(host, replace(report, problem=BROKEN if host in broken else None))
        orders += [new] if (new := dispatcher.decide(tick / 10)) is not order else []
    return dispatcher, orders


def ends(dispatcher):
    return [(it.run, it.hosts, it.outcome and it.outcome.state) for it in dispatcher.placements if it.is_over]


def test_a_node_that_cannot_start_runs_does_not_fail_the_whole_sweep():
    failed = [(run, ("a",), State.FAILED) for run in "vwx"]
    assert ends(play(broken="a")[0]) == [*failed, ("y", ("b",), None), ("z", ("b",), None)]


def test_a_gang_that_a_worker_cannot_start_is_ended_on_its_master():
    dispatcher, orders = play(nodes=2, broken="b")
    assert [list(order.picks) for order in orders if order.step is Step.UNDO] == [["a"]] * 3
    assert "failed 3 starts in a row" in dispatcher.order.outcome.cause.summary


def test_a_node_that_hangs_is_passed_over():
    dispatcher, _orders = play(silent="a", offers={"a": None, "b": ("0",)})
    assert ends(dispatcher) == [(run, ("b",), None) for run in "vwxyz"]


def test_runs_that_a_node_knows_as_started_or_stopped_are_left_out():
    assert [run for run, *_rest in ends(play(settled=("v", "y"))[0])] == ["w", "x", "z"]


@pytest.mark.parametrize(("is_patient", "step"), [(True, Step.WAIT), (False, Step.END)])
def test_only_a_queued_job_goes_on_waiting(is_patient, step):
    assert play(offers={"a": None}, is_patient=is_patient)[0].order.step is step
