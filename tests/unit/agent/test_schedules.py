"""The seeded simulation of the agents, and proof that its checks find faults that are put back."""

from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._agent import admission
from ansible_collections.muster.train.plugins.module_utils._agent.placement import lead, line, offering
from ansible_collections.muster.train.plugins.module_utils._agent.placement.healing import Aftermath
from ansible_collections.muster.train.plugins.module_utils._job import notices, waiting
from ansible_collections.muster.train.plugins.module_utils._job.model import State
from tools.chaos.simulation.__main__ import run
from tools.chaos.simulation.schedule import Breach
from tools.sharing import checker


def test_no_rule_is_broken_and_jobs_outlive_their_masters():
    stories = run(range(1, 601))

    assert {breach for story in stories for breach in story.breaches} == set()
    assert sum(story.new_masters > 0 and State.SUCCEEDED in story.states for story in stories) > 20


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(22205, id="the only hosts that a run has not tried are unfit"),
        pytest.param(36850, id="a stop reaches only a master that has failed and is cut off"),
        pytest.param(45082, id="a sweep is replaced just as it starts a run on a host that is cut off"),
    ],
)
def test_these_rare_schedules_break_no_rule(seed):
    assert run([seed])[0].breaches == set()


def the_first_host_decides_alone(patch):
    patch.setattr(lead, "is_quorum", lambda _launch, hosts: bool(hosts))


def a_stop_trusts_the_hosts_that_it_reaches(patch):
    patch.setattr(waiting, "unreached_quorum", lambda *_arguments: ())


def new_nodes_do_not_wait_for_a_replaced_jobs_lease(patch):
    real = admission._after_earlier
    patch.setattr(admission, "_after_earlier", lambda *arguments: replace(real(*arguments), hold=0))


def a_heal_does_not_wait_for_the_lease(patch):
    patch.setattr(Aftermath, "_hold", lambda *_arguments: 0)


def a_job_in_line_keeps_a_heal_off_its_spare(patch):
    real = offering.Offering.__init__

    def last_in_line(self, *arguments, **options):
        real(self, *arguments, **options)
        self._own = self._own if self._waits else replace(self._own, ticket=10**6)

    patch.setattr(offering.Offering, "__init__", last_in_line)


def a_run_that_a_node_has_failed_stays_failed(patch):
    patch.setattr(Aftermath, "requeue", lambda *_arguments: None)


def a_job_waits_for_ever_for_a_broken_driver(patch):
    patch.setattr(line.Line, "_awaited_nodes", lambda *_arguments: "")


def nodes_ignore_the_line(patch):
    patch.setattr(notices, "ahead_of", lambda *_arguments: [])


FAULTS = [
    (the_first_host_decides_alone, Breach.TWO_WINNERS, 17),
    (a_stop_trusts_the_hosts_that_it_reaches, Breach.STOP_IGNORED, 330),
    (new_nodes_do_not_wait_for_a_replaced_jobs_lease, Breach.OVERLAP, 56),
    (a_heal_does_not_wait_for_the_lease, Breach.OVERLAP, 93),
    (a_job_in_line_keeps_a_heal_off_its_spare, Breach.NEEDLESS_END, 46),
    (a_run_that_a_node_has_failed_stays_failed, Breach.NEEDLESS_END, 111),
    (a_job_waits_for_ever_for_a_broken_driver, Breach.LEFT_OVER, 1),
    (nodes_ignore_the_line, Breach.ORDER, 3),
]


@pytest.mark.parametrize(("fault", "breach", "first_seed"), FAULTS)
def test_a_fault_that_is_put_back_is_found(monkeypatch, fault, breach, first_seed):
    """The search begins at a seed that is known to find it, and goes on if the schedules have changed."""
    fault(monkeypatch)
    assert any(breach in run([seed])[0].breaches for seed in range(first_seed, first_seed + 5000))


def test_the_checker_of_the_lab_finds_two_uses_of_one_gpu_at_once():
    jobs = [
        checker.Job(name, ("a",), 1, 1, state="succeeded", uses=[checker.Use("a", ("0",), 0, at, 3)])
        for name, at in (("x", 1), ("y", 2))
    ]
    assert [kind for kind, _text in checker.findings(jobs)] == ["GPU shared"]
