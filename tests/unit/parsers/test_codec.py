"""Properties of the codec, on the classes that records and replies are made of."""

import contextlib
import dataclasses
import json
import typing
from enum import Enum

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.codec import FormatError, decode, encode
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member, NodeStatus
from ansible_collections.muster.train.plugins.module_utils._job.record import PastAttempt, Waiting
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings

CLASSES = pytest.mark.parametrize("cls", [Launch, NodeStatus, PastAttempt, Settings, Waiting])
QUICK = settings(max_examples=20, suppress_health_check=[HealthCheck.too_slow])
TEXT = st.sampled_from(["", "a", "é\n", "folds", "slurm", "failed"])
SCALARS = {str: TEXT, int: st.integers(), bool: st.booleans(), float: st.floats(allow_nan=False, allow_infinity=False)}
JSON = st.recursive(
    st.one_of(st.none(), st.floats(), *SCALARS.values()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)


def values_of(hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Union:
        return st.none() | values_of(arguments[0])
    if origin is tuple:
        return st.lists(values_of(arguments[0]), max_size=2).map(tuple)
    if origin is dict:
        return st.dictionaries(TEXT, values_of(arguments[1]), max_size=2)
    if dataclasses.is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        return st.builds(hint, **{it.name: values_of(hints[it.name]) for it in dataclasses.fields(hint) if it.init})
    return st.sampled_from(hint) if issubclass(hint, Enum) else SCALARS.get(hint, TEXT)


@CLASSES
@QUICK
@given(data=st.data())
def test_a_value_comes_back_from_json_equal_also_beside_an_unknown_key(cls, data):
    value = data.draw(values_of(cls))
    assert decode(cls, json.loads(json.dumps({**encode(value), "of_a_later_release": 1}))) == value


@CLASSES
@QUICK
@given(data=st.data())
def test_any_json_in_any_field_is_refused_or_gives_a_value_that_can_be_stored(cls, data):
    stored = encode(data.draw(values_of(cls)))
    for key in stored:
        with contextlib.suppress(FormatError):
            again = json.dumps(encode(decode(cls, {**stored, key: data.draw(JSON)})))
            assert json.dumps(encode(decode(cls, json.loads(again)))) == again


def test_the_records_of_a_large_job_share_their_members_only_while_those_are_equal():
    def launch(last):
        return Launch(
            "id", "id", "ada", 1, tuple(Member(host, "", "", 1) for host in (*map(str, range(99)), last)), 1, 2
        )

    first, same, other = (decode(Launch, encode(launch(last))) for last in ("a", "a", "b"))

    assert (first, same, other) == (launch("a"), launch("a"), launch("b"))
    assert first.members is same.members
