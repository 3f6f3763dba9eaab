"""The seeded simulation of self-healing, and proof that its checks can fail."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._agent.standby import lead, successor
from ansible_collections.muster.train.plugins.module_utils._job.model import State
from tools.chaos.simulation.__main__ import run
from tools.chaos.simulation.schedule import Breach


def breaches(stories):
    return {breach for story in stories for breach in story.breaches}


def is_caught(breach):
    return any(breach in breaches(run(range(first, first + 50))) for first in range(1, 3000, 50))


def test_no_rule_is_broken_and_jobs_outlive_their_masters():
    stories = run(range(1, 501))

    assert breaches(stories) == set()
    assert sum(story.new_masters > 0 and story.state is State.SUCCEEDED for story in stories) > 20


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(67726, id="a member hears of its launch from a node that heal has added"),
        pytest.param(71310, id="a stop comes while a node that was put out still has its lease"),
    ],
)
def test_these_rare_schedules_break_no_rule(seed):
    assert breaches(run([seed])) == set()


def test_without_the_majority_a_launch_gets_two_successors(monkeypatch):
    monkeypatch.setattr(lead, "is_quorum", lambda _launch, hosts: bool(hosts))
    assert is_caught(Breach.TWO_WINNERS)


def test_without_the_wait_for_the_lease_two_attempts_run_at_once(monkeypatch):
    monkeypatch.setattr(successor.Survey, "_hold", lambda _survey: 0)
    assert is_caught(Breach.OVERLAP)
