"""Each of the checker's counts fires on evidence of its fault, and on nothing else."""

import subprocess
import sys
from dataclasses import replace

import pytest

from tools.chaos.checker import IN_FLIGHT, Census, Claim, Count, Evidence, Finding, Life, Strike, check
from tools.chaos.seeds import SEEDS_A_DECK, WITH_A_CONTROLLER, case_of
from tools.chaos.summary import passes
from tools.chaos.trial import Trial
from tools.lab.lab import ROOT

SAID = 30


def log_of(life, numbers):
    return "".join(f"{life.gang} rank {life.rank} step {number} {'.' * 400}\n" for number in numbers)


def result(blamed="b", first="failed"):
    cause = blamed and {"host": blamed, "summary": "rank 1 was killed"}
    last = {"attempt": 2, "state": "succeeded", "cause": None}
    return {**last, "history": [{"attempt": 1, "state": first, "cause": cause}, last]}


@pytest.fixture
def evidence():
    """A rank on b is killed, and the second attempt finishes."""
    lives = [
        Life(f"g{attempt}", attempt, rank, 2, host, 9, 10.0 * attempt, SAID, [f"g{attempt}"], finished=attempt == 2)
        for attempt in (1, 2)
        for rank, host in enumerate("ab")
    ]
    logs = {
        f"{life.host}/attempt-{life.attempt}/{name}": log_of(life, range(1, SAID + 1))
        for life in lives
        for name in (f"rank-{life.rank}.log", "node.log")
    }
    claims = [Claim("launch", 0, 11, True, None), Claim("wait", 25, 30, True, result())]
    return Evidence(lives, claims, [Strike("kill", 1, "b")], [Census("after wait", [])], logs)


def counts(evidence):
    return {finding.count for finding in check(evidence)}


def test_a_job_that_behaved_has_no_finding(evidence):
    assert check(evidence) == []


def test_success_with_a_rank_that_did_not_finish_is_false(evidence):
    evidence.lives[3] = replace(evidence.lives[3], finished=False)
    assert counts(evidence) == {Count.FALSE_SUCCESS}


def test_success_with_a_rank_that_never_ran_is_false(evidence):
    del evidence.lives[3]
    assert counts(evidence) == {Count.FALSE_SUCCESS}


def test_success_in_the_history_is_checked_too(evidence):
    evidence.claims.append(Claim("status", 31, 32, True, result(first="succeeded")))
    assert counts(evidence) == {Count.FALSE_SUCCESS}


def test_a_green_wait_claims_success_whatever_its_result_says(evidence):
    evidence.claims.append(Claim("wait", 12, 13, True, {"attempt": 1, "state": "running", "cause": None}))
    assert counts(evidence) == {Count.FALSE_SUCCESS}


def test_a_process_after_the_end_is_an_orphan(evidence):
    evidence.censuses.append(Census("after stop", ["b 12 sleep infinity"]))
    assert counts(evidence) == {Count.ORPHAN}


def test_a_rank_that_starts_after_a_stop_is_an_orphan_unless_it_was_launched(evidence):
    evidence.claims += [Claim("stop", 14, 15, True, None), Claim("heal", 14, 21, True, None)]
    assert counts(evidence) == {Count.ORPHAN}
    evidence.claims.append(Claim("launch", 13, 21, True, None))
    assert counts(evidence) == set()


def test_a_rank_that_meets_another_attempt_is_an_overlap(evidence):
    evidence.lives[2] = replace(evidence.lives[2], met=["g1", "g2"])
    assert counts(evidence) == {Count.OVERLAP}


def test_a_rank_that_ran_twice_is_an_overlap(evidence):
    evidence.lives.append(replace(evidence.lives[0], pid=10))
    assert counts(evidence) == {Count.OVERLAP}


@pytest.mark.parametrize("name", ["rank-1.log", "node.log"])
@pytest.mark.parametrize("kept", [[], range(1, SAID), [1, *range(3, SAID + 1)]], ids=["none", "end", "middle"])
def test_any_missing_line_is_a_lost_log(evidence, name, kept):
    evidence.logs[f"b/attempt-1/{name}"] = log_of(evidence.lives[1], kept)
    assert counts(evidence) == {Count.LOST_LOG}


@pytest.mark.parametrize(
    ("dead", "lost", "found"),
    [("b", IN_FLIGHT, set()), ("b", IN_FLIGHT + 1, {Count.LOST_LOG}), ("a", 1, {Count.LOST_LOG})],
)
def test_only_a_dead_node_may_lose_its_last_lines(evidence, dead, lost, found):
    evidence.deaths.append((dead, "g1"))
    evidence.logs["b/attempt-1/node.log"] = log_of(evidence.lives[1], range(1, SAID + 1 - lost))
    assert counts(evidence) == found


def test_a_job_that_never_came_back_is_stuck(evidence):
    evidence.stuck = "waited for the job to run"
    assert counts(evidence) == {Count.STUCK}


def test_one_playbook_that_blames_another_host_is_a_wrong_cause(evidence):
    evidence.claims.append(Claim("status", 31, 32, True, result(blamed="a")))
    assert counts(evidence) == {Count.WRONG_CAUSE}


def test_no_cause_at_all_is_a_wrong_cause(evidence):
    evidence.claims[1] = replace(evidence.claims[1], result=result(blamed=None))
    assert counts(evidence) == {Count.WRONG_CAUSE}


@pytest.mark.parametrize(("survived", "found"), [(True, set()), (False, {Count.WRONG_CAUSE})])
def test_a_harmless_fault_must_not_end_the_attempt(evidence, survived, found):
    evidence.strikes.append(Strike("blip", 2, None, survived))
    assert counts(evidence) == found


@pytest.mark.parametrize("count", Count)
def test_a_run_passes_with_one_wrong_cause_in_twenty_and_with_nothing_else(count):
    def run(findings):
        return passes([Trial(case_of(1), (), 20, 0, 0, [Finding(count, "")] * findings)])

    assert (run(0), run(1), run(2)) == (True, count is Count.WRONG_CAUSE, False)


def test_each_deck_of_seeds_has_every_kind_and_a_seed_always_gives_the_same_case():
    for first in range(1, 43, SEEDS_A_DECK):
        cases = [case_of(seed) for seed in range(first, first + SEEDS_A_DECK)]
        assert {fault.kind for case in cases for fault in case.faults} == set(WITH_A_CONTROLLER)
    program = "from tools.chaos.seeds import case_of; print(case_of(7))"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True).strip() == str(case_of(7))


def test_chaos_imports_nothing_of_the_product():
    program = (
        "import sys, tools.chaos.__main__; print([getattr(each, '__file__', '') for each in sys.modules.values()])"
    )
    files = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert "chaos/checker.py" in files
    assert "/plugins/" not in files
