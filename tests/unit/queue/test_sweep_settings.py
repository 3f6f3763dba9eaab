"""From job_sweep, as people write it, to each run's settings."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._job import sweep
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.plugin_utils._launch.sweeps import with_runs
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables


def swept(value, **settings):
    return with_runs(Settings("s", "torchrun", **settings), Variables({"job_sweep": value}))


@pytest.mark.parametrize(
    "value",
    [
        {"lr": ["0.10", "1e-3"], "amp": True},
        [{"lr": "0.10", "amp": True}, {"amp": "true", "lr": "1e-3"}],
        '{"lr": [0.10, 1e-3], "amp": true}',
        "\r\nlr: [0.10, 1e-3]\r\n\r\namp: true\r\n",
        " lr=0.10,1e-3 amp=true",
    ],
)
def test_each_form_gives_the_same_runs(value):
    assert swept(value).runs == {f"amp-true.lr-{lr}": {"lr": lr, "amp": "true"} for lr in ("0.10", "1e-3")}


def test_values_that_no_name_can_hold_still_give_names_that_differ():
    runs = swept({"data": ["a/b", "a b", "../..", "x" * 99, "x" * 100]}).runs
    assert len(runs) == 5
    assert all(len(f"s.{run}") <= 64 and "/" not in run and " " not in run for run in runs)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({name: list(range(100)) for name in "abcdef"}, "1 to 2000 runs, and this has 1000000000000"),
        ({"lr": []}, "at least one value for lr"),
        ({"lr": [[1, 2]]}, "each value of lr is text"),
        ({"learning-rate": [1]}, "letters, digits and underscores"),
        ("{lr: [1, 2}", "check the brackets"),
        ([0.1, 0.2], "names with lists of values"),
        ({"lr": [1, 1]}, "the run lr-1 twice"),
        ({"RANK": [1]}, "which the launch sets itself"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(value, words):
    with pytest.raises(Refusal, match=words):
        swept(value)


@pytest.mark.parametrize(
    ("given", "own"),
    [
        ("", "~/muster-output/s/lr-1"),
        ("/out/", "/out/lr-1"),
        ("/out/@{lr}", "/out/@{lr}/lr-1"),
        ("/@{MUSTER_RUN}",) * 2,
    ],
)
def test_no_two_runs_share_an_output_folder(given, own):
    assert sweep.settings_of(swept("lr=1", output_dir=given), "lr-1").output_dir == own
