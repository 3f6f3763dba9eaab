"""Hosts run their series side by side: the gang's rules that hold for them instead."""

from ansible_collections.muster.train.plugins.module_utils._job.model import (
    Cause,
    Kind,
    Launch,
    Member,
    NodeStatus,
    State,
)
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.coordinator.gang import Gang
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import Failure, Phase, Report, Step, Weight


def hear(gang, host, phase, now, kind=None):
    failure = kind and Failure(Cause(kind, "it failed", host), Weight.PRIMARY, now)
    gang.beat(host, 1, 0, now)
    gang.hear(Report(1, phase, NodeStatus(host, 0), failure), now, now)
    return gang.decide(now)


def released():
    members = tuple(Member(host, "127.0.0.1", "lo", 1) for host in "ab")
    gang = Gang(Settings("job", workload="trials", lease=5), Launch("l", "l", "ada", 1, members, 1, 2), 0)
    hear(gang, "a", Phase.READY, 0)
    assert hear(gang, "b", Phase.READY, 0).step is Step.RUN
    return gang


def test_a_host_that_fails_before_another_has_begun_fails_the_job_only_at_the_end():
    gang = released()
    assert hear(gang, "a", Phase.DONE, 1, Kind.EXIT).step is Step.RUN
    assert hear(gang, "b", Phase.RUNNING, 2).step is Step.RUN
    assert hear(gang, "b", Phase.DONE, 3).step is Step.SWEEP
    hear(gang, "a", Phase.CLEAR, 4)
    outcome = hear(gang, "b", Phase.CLEAR, 4).outcome
    assert (outcome.state, outcome.cause.host) == (State.FAILED, "a")


def test_a_host_that_cannot_start_ends_the_launch():
    assert hear(released(), "a", Phase.STARTING, 1, Kind.START).step is Step.HALT


def test_a_host_that_falls_silent_ends_no_other_series():
    gang = released()
    hear(gang, "a", Phase.RUNNING, 1)
    hear(gang, "b", Phase.RUNNING, 1)
    order = hear(gang, "a", Phase.RUNNING, 100)
    assert (order.step, order.hurry, gang.lease_end > 100) == (Step.RUN, False, True)
    hear(gang, "a", Phase.DONE, 101)
    outcome = hear(gang, "a", Phase.CLEAR, 101).outcome
    assert (outcome.state, outcome.cause.host) == (State.LOST, "b")
