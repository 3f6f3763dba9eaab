"""Faults of the link and of the keepers never give two attempts at once, by the ranks' own records."""

import pytest

from tools.lab import puppets
from tools.lab.waiting import until

STUBBORN = ["puppet.py", "1/1 ignore_term", "2/* exit 0", "*/* say ready"]


@pytest.fixture
def job(make_job, launcher):
    """The worker's rank would sit out the long grace, so only the lease can end it."""
    job = make_job(2, job_launcher=launcher, job_lease=3, job_stop_grace=300, job_max_restarts=2)
    job.launch(STUBBORN).succeeds()
    job.await_log("ready")
    return job


def assert_second_attempt_came_after_the_first(job):
    assert puppets.started(job) == [(1, 0), (1, 1), (2, 0), (2, 1)]
    assert puppets.pauses(job)[0] > 0


def test_a_split_network_ends_the_ranks_on_both_sides_before_any_new_attempt(job):
    job.nodes[1].cut_off(job.nodes[0])
    until(lambda: not any(job.ranks(node, "puppet.py") for node in job.nodes))
    job.nodes[1].restore()
    job.await_end()

    job.play("heal", job_wait=True).succeeds()
    assert_second_attempt_came_after_the_first(job)


@pytest.mark.parametrize(("signal", "where"), [("KILL", 1), ("STOP", 1), ("KILL", 0), ("STOP", 0)])
def test_a_killed_or_frozen_keeper_takes_its_ranks_along_even_when_heal_comes_at_once(job, signal, where):
    node = job.nodes[where]
    master = job.nodes[0]
    supervisors = {job.record(master)[role]["pid"] for role in ("keeper", "guardian")}
    node.signal(signal, job.record(node)["keeper"]["pid"])

    # While the master has either process the job counts as running, and heal rightly leaves it alone.
    until(lambda: not supervisors & {process.pid for process in master.processes()})
    result = job.play("heal", job_wait=True).succeeds("Healing").result
    assert (result["history"][0]["cause"]["kind"], result["history"][0]["cause"]["host"]) == ("lost", node.name)
    assert_second_attempt_came_after_the_first(job)


def test_an_outage_shorter_than_the_lease_harms_nothing(make_job):
    job = make_job(2, job_launcher="direct", job_lease=20)
    job.launch("puppet.py").succeeds()
    job.nodes[1].cut_off(job.nodes[0])
    puppets.tell(job, "*/* pause 4", "*/* say still here", "*/* exit 0")
    job.await_log("still here")
    job.nodes[1].restore()

    assert job.play("wait").succeeds().result["attempt"] == 1
