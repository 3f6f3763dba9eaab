import json
import pprint
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.masking import Masker, mask

secrets = st.lists(st.text("ab\n", min_size=4, max_size=8), min_size=1, max_size=3)


@given(secrets, st.data())
def test_no_secret_gets_through_however_the_output_is_cut(values, data):
    text = "".join(data.draw(st.lists(st.sampled_from([*values, "a", "b", "\n", "x"])))).encode()
    size, masker = data.draw(st.integers(1, 9)), Masker(values)
    output = b"".join(masker.feed(text[at : at + size]) for at in range(0, len(text), size)) + masker.finish()
    assert not any(value.encode() in output for value in values)
    assert output.count(b"x") == text.count(b"x")


def test_output_that_cannot_start_a_secret_is_not_held_back():
    assert Masker(["hunter2"]).feed(b"loss 2.31\n") == b"loss 2.31\n"


def test_a_secret_is_masked_in_a_dump_of_the_environment():
    secret = 'pa"ss\nwörd'
    assert mask(f"{secret!r} {json.dumps(secret)}", [secret]) == "'********' \"********\""


def test_a_very_short_value_does_not_garble_the_log():
    assert mask("step 11", ["1"]) == "step 11"


KEY = "-----BEGIN KEY-----\n" + "".join(f"{'Zq' * 30}{line}\n" for line in range(3)) + "Zq==\n-----END KEY-----\n"


@pytest.mark.parametrize("secret", [KEY, KEY.replace("\n", "\r\n"), json.dumps({"key": KEY, "id": 1}, indent=1)])
@pytest.mark.parametrize("show", [lambda text: pprint.pformat({"KEY": text}), lambda text: textwrap.indent(text, "I ")])
def test_a_secret_of_several_lines_is_masked_when_it_is_printed_in_pieces(secret, show):
    masked = mask(f"{show(secret)}\nstep 1", [secret])
    assert "Zq" not in masked
    assert masked.endswith("step 1")
