import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_settings
from ansible_collections.muster.train.plugins.plugin_utils._variables import convert
from ansible_collections.muster.train.plugins.plugin_utils._variables.definitions import stored_by
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables

texts = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]))
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=6), inner, max_size=3),
    max_leaves=5,
)


def settings(**variables):
    return read_settings(Variables({"job_command": "train.py", **variables}), "run", "torchrun")[0]


@given(st.lists(texts))
def test_words_are_the_same_as_a_list_as_json_and_quoted_for_a_shell(words):
    assert convert.words(words) == convert.words(json.dumps(words)) == tuple(words)
    assert convert.words(shlex.join(["train.py", *words])) == ("train.py", *words)


@given(st.dictionaries(st.from_regex(r"[A-Z_]{1,5}", fullmatch=True), texts))
def test_an_environment_is_the_same_as_a_mapping_as_json_and_as_words(env):
    assert convert.environment(env) == convert.environment(json.dumps(env)) == env
    assert convert.environment(shlex.join(f"{name}={value}" for name, value in env.items())) == env


@given(st.sampled_from(stored_by(None)), anything)
def test_any_value_is_converted_or_refused_by_name(name, value):
    try:
        outcome = settings(**{name: value}).variables()
    except Refusal as refusal:
        outcome = str(refusal)
    is_unset = isinstance(outcome, dict) and outcome == settings().variables()
    assert name in outcome or is_unset or not name.startswith("job_")


def test_a_command_may_go_on_over_lines_as_in_a_shell():
    assert convert.words("train.py \\\n  --lr 1 \\\r\n  --tag a\r\n") == ("train.py", "--lr", "1", "--tag", "a")


def test_text_from_a_survey_means_the_same_as_yaml():
    typed = settings(job_procs_per_node=4, job_lease=120, pycache_enabled=True, job_gpus=[0, 1], job_env={"A": 1})
    written = {"job_procs_per_node": " 4\r", "job_lease": "2m", "pycache_enabled": "yes ", "job_gpus": "0, 1"}
    assert settings(**written, job_env='{"A": 1}', job_port="", job_venv=" ") == typed


def test_no_limits_differ_from_the_default_limits():
    assert (settings(job_ulimits="{}").ulimits, settings(job_ulimits="").ulimits) == ({}, None)


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ({"job_env": {"DEBUG": False}}, "DEBUG is text, and not a boolean"),
        ({"job_env": {"MASTER_PORT": 1}}, "Use job_port"),
        ({"job_env": {"A": "1"}, "job_secret_env": {"A": "2"}}, "in both"),
        ({"job_env": {"A": "x" * 200_000}}, "128000 bytes at most"),
        ({"job_args": ["x" * 100_000] * 11}, "1048576 is the most"),
        ({"job_command": "cd x && train.py"}, "no shell runs it"),
        ({"job_command": "train.py 'a"}, "quote is not closed"),
        ({"job_command": '["train.py",]'}, "valid JSON"),
        ({"job_command": "", "job_source": "."}, "job_command is not"),
        ({"job_source": "/no/such/place"}, "not found on the controller"),
        ({"job_procs_per_node": 0}, "auto, or a whole number"),
        ({"job_env_profiles": ["ib"]}, "one of infiniband"),
        ({"job_fatal_patterns": ["NaN ("]}, "regular expression"),
        ({"job_fatal_patterns": ["NaN|"]}, "every line"),
        ({"torchrun_args": "--nproc-per-node=2"}, "Use job_procs_per_node"),
    ],
)
def test_a_wrong_value_is_refused_with_a_remedy(variables, said):
    with pytest.raises(Refusal, match=said):
        settings(**variables)


@pytest.mark.parametrize("value", ["s3cr3t", ["s3cr3t"], {"s3cr3t=": "x"}, {"A": ["s3cr3t"]}, '{"A": "s3cr3t"'])
def test_a_malformed_secret_is_not_quoted(value):
    with pytest.raises(Refusal) as refusal:
        settings(job_secret_env=value)
    assert "s3cr3t" not in str(refusal.value)


@pytest.mark.parametrize(
    ("wrong", "right"),
    [("job_comand", "job_command"), ("job_procs", "job_procs_per_node"), ("torchrun_arg", "torchrun_args")],
)
def test_a_misspelt_variable_is_named_with_the_nearest_right_one(wrong, right):
    with pytest.raises(Refusal, match=f"{wrong}. Did you mean {right}"):
        Variables({wrong: 1}).require_well_spelt()


def test_a_users_own_variable_is_let_through():
    assert Variables({"job_ticket": 1, "job_result": {}, "lr": 1}).require_well_spelt() == ["job_ticket"]
