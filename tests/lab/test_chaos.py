"""The short run of `make chaos`: one fault of every kind."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tools.chaos.checker import Count
from tools.chaos.seeds import SEEDS_A_DECK, Kind, case_of
from tools.chaos.summary import passes
from tools.chaos.trial import run_case
from tools.lab.lab import ROOT


# One cause in twenty may be wrong, and this run has fewer. The other counts get no second try.
@pytest.mark.flaky(reruns=1, only_rerun="Too many wrong causes")
def test_no_fault_gives_a_false_success_an_orphan_an_overlap_or_a_lost_log(lab):
    def run(seed):
        return run_case(lab, seed, case_of(seed), ROOT / f"build/chaos/seed-{seed}")

    with ThreadPoolExecutor(SEEDS_A_DECK) as pool:
        trials = list(pool.map(run, range(1, SEEDS_A_DECK + 1)))

    findings = {trial.case.seed: trial.findings for trial in trials if trial.findings}
    told = f"See build/chaos/seed-N/diary.txt: {findings}"
    assert {finding.count for trial in trials for finding in trial.findings} <= {Count.WRONG_CAUSE}, told
    assert passes(trials), f"Too many wrong causes. {told}"
    assert {kind for trial in trials for kind in trial.injected} == set(Kind)
