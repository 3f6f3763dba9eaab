"""A damaged record is refused, or gives a result. It never gives a traceback."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.codec import FormatError, encode
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._job.record import Record
from ansible_collections.muster.train.plugins.module_utils._operations.base import Target
from ansible_collections.muster.train.plugins.module_utils._operations.look import Look

TARGET = Target("chaos", "blade1", str(Path(__file__).resolve().parents[2] / "fixtures/format-1"))
TEXT = Path(TARGET.folder.record_path(4)).read_bytes()
VIEW = Look(TARGET).perform()
ABSENT = object()
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)


def places(data):
    """Each container in the data, once with each of its keys."""
    keys = data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
    for key in keys:
        yield data, key
        yield from places(data[key])


@given(st.integers(0, len(TEXT.rstrip()) - 1))
def test_a_truncated_record_is_refused(length):
    with pytest.raises(FormatError):
        Record.loads(TEXT[:length])


@settings(max_examples=500)
@given(st.integers(0, len(list(places(json.loads(TEXT)))) - 1), st.just(ABSENT) | VALUES)
def test_with_any_value_changed_or_gone_a_record_is_refused_or_gives_a_result(place, value):
    data = json.loads(TEXT)
    container, key = list(places(data))[place]
    if value is ABSENT:
        del container[key]
    else:
        container[key] = value
    try:
        record = Record.loads(json.dumps(data).encode())
    except (FormatError, Refusal):
        return
    assert Record.loads(json.dumps(encode(record)).encode()) == record
    assert merge([replace(VIEW, record=record)]).as_result()["name"] == record.settings.name
