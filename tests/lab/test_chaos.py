"""The short run of `make chaos`: one fault of every kind."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tools.chaos.seeds import SEEDS_A_DECK, WITH_A_CONTROLLER, case_of, self_healing_case_of
from tools.chaos.trial import run_case
from tools.chaos.ways import set_up
from tools.lab.lab import ROOT

AT_ONCE = 2
"""One job for each core. A job that is starved stalls or loses its lease, and then blames a host that had no fault."""


@pytest.mark.slow
def test_no_fault_gives_a_false_success_an_orphan_an_overlap_a_lost_log_or_a_wrong_cause(lab):
    def run(seed):
        case = case_of(seed)
        return run_case(lab, seed, case, set_up(case.way, lab), ROOT / f"build/chaos/seed-{seed}")

    with ThreadPoolExecutor(AT_ONCE) as pool:
        trials = list(pool.map(run, range(1, SEEDS_A_DECK + 1)))

    findings = {trial.case.seed: trial.findings for trial in trials if trial.findings}
    assert not findings, "See build/chaos/seed-N/diary.txt."
    assert {kind for trial in trials for kind in trial.injected} == set(WITH_A_CONTROLLER)


@pytest.mark.slow
def test_jobs_that_heal_themselves_come_through_every_fault_with_no_controller(lab):
    def run(seed):
        case = self_healing_case_of(seed)
        return run_case(lab, seed, case, set_up(case.way, lab), ROOT / f"build/chaos/self-heal-{seed}")

    with ThreadPoolExecutor(AT_ONCE) as pool:
        findings = {trial.case.seed: trial.findings for trial in pool.map(run, (1, 2)) if trial.findings}

    assert not findings, "See build/chaos/self-heal-N/diary.txt."
