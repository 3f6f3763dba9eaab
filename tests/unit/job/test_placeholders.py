import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member, Refusal
from ansible_collections.muster.train.plugins.module_utils._job.placeholders import expand
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site, plan_node
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings

texts = st.lists(st.sampled_from(["@", "{", "}", "A", "$A", "~", " ", "\n", "é"]) | st.text(max_size=2)).map("".join)
LAUNCH = Launch("l", "l", "ada", 1, (Member("a", "10.0.0.1", "ib0", 2), Member("b", "10.0.0.2", "eth1", 3)), 29500, 1)


def plan(environ=None, attempt=1, **settings):
    return plan_node(Settings("run", **settings), LAUNCH, Site("b", "/home/ada", 1, environ or {}), attempt)


@given(texts)
def test_escaped_text_comes_back_unchanged(text):
    assert expand(text.replace("@{", "@@{"), {"A": "x"}, "v") == text


@given(texts)
def test_a_value_is_never_expanded_again(value):
    assert expand("<@{A}>", {"A": value}, "v") == f"<{value}>"


@given(texts)
def test_any_text_is_expanded_or_refused(text):
    with contextlib.suppress(Refusal):
        assert expand(text, {"A": "x"}, "v") == text or "@{" in text


@given(st.lists(texts), st.dictionaries(st.sampled_from(["X", "Y"]), texts))
def test_arguments_and_environment_pass_through_the_plan(words, env):
    escaped = {name: text.replace("@{", "@@{") for name, text in env.items()}
    planned = plan(command=("train.py",), args=tuple(word.replace("@{", "@@{") for word in words), env=escaped)
    assert planned.command == ("train.py", *words)
    assert env.items() <= planned.environ.items()


def test_a_secret_cannot_be_put_on_the_command_line():
    with pytest.raises(Refusal, match="TOKEN"):
        plan({"TOKEN": "the node's"}, command=("x", "@{TOKEN}"), secret_env=("TOKEN",))


def test_the_output_folder_cannot_differ_by_attempt():
    with pytest.raises(Refusal, match="job_output_dir"):
        plan(output_dir="out/@{MUSTER_ATTEMPT}")


def test_job_env_beats_a_profile_which_beats_what_was_worked_out():
    options = {"infiniband_interface": "ib7"}
    env = plan(env_profiles=("infiniband",), env={"NCCL_DEBUG": "INFO"}, options=options).env
    assert (env["NCCL_DEBUG"], env["NCCL_SOCKET_IFNAME"], env["NCCL_IB_TIMEOUT"]) == ("INFO", "=ib7", "22")


def test_ranks_follow_the_members_order():
    assert (plan().node_rank, plan().first_rank, plan().world_size) == (1, 2, 5)
