"""From job_sweep, as people write it, to each run's settings."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job import sweep
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._job.placeholders import expand
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.plugin_utils._settings.sweeps import with_runs
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables


def swept(value, **settings):
    return with_runs(Settings("s", **settings), Variables({"job_sweep": value}))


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


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[1,2],[3, 4]", ["[1,2]", "[3, 4]"]),
        ("{a:1,b:[2,'x]']},null", ["{a:1,b:[2,'x]']}", "null"]),
        ("'a,b',\"c d\",e\\,f,'it\\'s'", ["a,b", "c d", "e,f", "it's"]),
        ("${oc.env:A,b},Adam(1,2),a\\b", ["${oc.env:A,b}", "Adam(1,2)", "a\\b"]),
        ("choice(0.10, 'x y')", ["0.10", "x y"]),
        ("range(3)", ["0", "1", "2"]),
        ("range(0.1, 0.4, step=0.1)", ["0.1", "0.2", "0.3"]),
        ("range(3,0,-2),7", ["3", "1", "7"]),
    ],
)
def test_values_are_split_as_hydra_splits_them(text, values):
    assert [run["x"] for run in swept(f"x={text} y=1").runs.values()] == values


@pytest.mark.parametrize("name", ["optim.lr", "+optim.lr", "++optim.lr", "db/engine", "db@backup", "learning-rate"])
def test_hydras_names_are_placeholders(name):
    word = f"{name}=@{{{name.lstrip('+')}}}"
    runs = swept(f"{name}=1,2", command=("t.py", word)).runs
    assert [expand(word, values, "job_command") for values in runs.values()] == [f"{name}=1", f"{name}=2"]


@given(st.text("ab=,[]{}()'\"\\ 1.+range", max_size=30))
def test_any_text_gives_runs_or_a_refusal(text):
    with contextlib.suppress(Refusal):
        assert all("x" in values for values in swept(f"x={text}").runs.values())


@given(st.lists(st.text("ab=,[]{}()'\" é", max_size=8), min_size=1, max_size=4, unique=True))
def test_a_quoted_value_arrives_whole(values):
    text = ",".join("'" + value.replace("'", "\\'") + "'" for value in values)
    assert [run["x"] for run in swept(f"x={text}").runs.values()] == values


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
        ({"learning rate": [1]}, "names start with a letter .* unlike 'learning rate'"),
        ("~optim=1", "unlike '~optim'"),
        ("optim.lr=1,2", "Add optim.lr=@{optim.lr} to the command"),
        ("dims=[1,2],[3", "a ] is missing"),
        ("dims=1,2]", "a ] has none"),
        ("name=it's", "a ' has none"),
        ("lr=1, 2", "'2' has no ="),
        ("lr=1 lr=2", "names lr once"),
        ("lr=interval(0,1)", r"without interval\(\)"),
        *((f"lr=range({each})", "1 to 2000 numbers") for each in ("9999", "1,1", "0,1,0", "x", "nan", "1,2,3,4")),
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
