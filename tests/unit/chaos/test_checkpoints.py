"""The checkers of checkpoints fire on evidence of each fault, and on nothing else."""

import io
import zipfile
from collections import Counter
from dataclasses import replace

import pytest

from tools.chaos.checker import Count
from tools.chaos.checkpoints.cases import Moment, saving_case_of
from tools.chaos.checkpoints.checker import Event, Loss, check
from tools.chaos.checkpoints.layouts import Layout, Save, files_of, save_in
from tools.stock.scripts import STEPS
from tools.stock.verdict import RANKS, STARTS, Note, problems

KILL = Loss("a kill", "old", at=50, copied=10, takes_a_disk=False)
POWER_CUT = replace(KILL, takes_a_disk=True)


def both(what, gang, step, at, detail=""):
    return [Event(what, gang, rank, 2, step, at, detail) for rank in (0, 1)]


def saved(step):
    return [*both("began", "old", step, step), *both("saved", "old", step, step + 1)]


TWO_SAVES = [*both("started", "old", 0, 1), *saved(10), *saved(20)]
HALF_A_THIRD = [*TWO_SAVES, *saved(30)[:-1]]


def counts(events, loss=KILL, in_place=False):
    return {finding.count for finding in check(events, [loss], in_place=in_place)}


@pytest.mark.parametrize(
    ("before", "loss", "in_place", "owed"),
    [
        (TWO_SAVES, KILL, False, 20),
        (TWO_SAVES, KILL, True, 20),
        (TWO_SAVES, POWER_CUT, False, 10),
        (TWO_SAVES, replace(POWER_CUT, copied=20), False, 20),
        (HALF_A_THIRD, KILL, False, 20),
        (HALF_A_THIRD, KILL, True, 10),
        (both("started", "old", 40, 1), replace(POWER_CUT, copied=0), False, 40),
    ],
)
def test_a_start_before_the_step_that_is_owed_is_a_lost_checkpoint(before, loss, in_place, owed):
    def after_a_start_at(step):
        return counts([*before, *both("started", "new", step, 60, "old")], loss, in_place)

    assert (after_a_start_at(owed), after_a_start_at(owed - 10)) == (set(), {Count.LOST_CHECKPOINT})


@pytest.mark.parametrize("difference", [{"step": 30}, {"detail": "older"}])
def test_ranks_that_begin_from_different_steps_or_saves_are_mixed(difference):
    first, second = both("started", "new", 20, 60, "old")
    assert counts([*TWO_SAVES, first, replace(second, **difference)]) == {Count.MIXED_STEPS}


def test_a_rank_that_cannot_load_its_checkpoint_is_a_finding():
    assert counts([*TWO_SAVES, *both("refused", "new", 0, 60, "torn")]) == {Count.TORN_CHECKPOINT}


@pytest.mark.parametrize("layout", Layout)
def test_every_file_tells_its_save_from_another_of_the_same_step(layout):
    saves = [Save(gang, 10, 3) for gang in ("1-a-1", "2-a-1")]
    for save in saves:
        for file in files_of(layout, save):
            assert save_in(file.content) == save
            assert not zipfile.is_zipfile(io.BytesIO(file.content[: len(file.content) // 2]))


def test_the_full_run_has_each_layout_at_each_moment_as_often():
    cases = [saving_case_of(seed) for seed in range(1, 31)]
    assert set(Counter((case.layout, moment) for case in cases for moment in case.moments).values()) == {20}
    assert all(len(case.faults) == 2 * len(Moment) for case in cases)


def run_of(starts, weights=lambda _attempt, _rank, step: f"at {step}"):
    ranges = {attempt: range(start, STEPS + 1) for attempt, start in starts.items()}
    return [Note(a, rank, step, weights(a, rank, step)) for a in ranges for rank in range(RANKS) for step in ranges[a]]


@pytest.mark.parametrize(
    ("notes", "said"),
    [
        (run_of(STARTS), set()),
        (run_of({**STARTS, 3: 0}), {"began at step 0, not 40"}),
        (run_of(STARTS, lambda a, r, s: "new" if (a, r, s) == (4, 2, 80) else f"at {s}"), {"than it had at step 80"}),
        (run_of(STARTS, lambda _a, _r, s: "drift" if s == STEPS else f"at {s}"), {"the run with no fault"}),
        (run_of(STARTS)[:-1], {"did not end at step 100"}),
    ],
)
def test_a_stock_script_must_resume_with_its_saved_weights_and_end_as_if_undisturbed(notes, said):
    found = list(problems(notes, run_of({1: 0})))
    assert all(any(problem.endswith(text) for problem in found) for text in said)
    assert bool(found) == bool(said)
