"""Properties of a sweep in the syntax of Hydra's overrides."""

import json
import re
from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.plugin_utils._variables.overrides import is_overrides, parse

MOST = 50
SPECIAL = "\\,=: ()[]{}'\""
NAMES = st.sampled_from(["lr", "optim.lr", "db/engine", "a@b", "_x-1"])
VALUES = st.text(f"a1.é{SPECIAL}", min_size=1, max_size=6)
PIECES = [*SPECIAL, "a", "1", "-", ".", "+", "\n", "range(", "choice(", "glob(", "step=", "nan", "inf", "1e99", "e-"]


def escaped(value):
    return "".join(f"\\{letter}" if letter in SPECIAL else letter for letter in value)


def quoted(value, quote):
    """As Hydra has it: backslashes are doubled only before a quote."""
    return quote + re.sub(rf"(\\*)({quote}|\Z)", lambda it: it[1] * 2 + (it[2] and f"\\{quote}"), value) + quote


WRITERS = st.sampled_from([escaped, lambda value: quoted(value, "'"), lambda value: quoted(value, '"')])


@given(st.dictionaries(NAMES, st.lists(VALUES, min_size=1, max_size=3), min_size=1, max_size=3), WRITERS, st.data())
def test_escaped_and_quoted_values_arrive_as_they_were(grid, write, data):
    around = data.draw(st.sampled_from(["{}", "choice({})"]))
    words = [f"{name}={around.format(','.join(map(write, values)))}" for name, values in grid.items()]
    text = data.draw(st.sampled_from([" ", "\n", " \t "])).join(words)
    assert is_overrides(text)
    assert parse(text, MOST) == grid


@given(st.lists(st.lists(st.integers() | VALUES | st.lists(st.integers(), max_size=2), max_size=3), min_size=1))
def test_a_list_stays_one_value_letter_for_letter(lists):
    written = list(map(json.dumps, lists))
    assert parse(f"x={','.join(written)}", MOST) == {"x": written}


@given(st.integers(-(10**40), 10**40), st.integers(-60, 60), st.integers(-7, 7), st.integers(0, 4))
@example(10**40, 3, 1, 0)
def test_a_range_has_exactly_the_numbers_of_pythons(start, length, step, places):
    text = f"x=range({start}e-{places},{start + length}e-{places},{step}e-{places})"
    expected = [Fraction(each, 10**places) for each in range(start, start + length, step)] if step else []
    if 0 < len(expected) <= MOST:
        assert list(map(Fraction, parse(text, MOST)["x"])) == expected
    else:
        with pytest.raises(ValueError, match=f"has 1 to {MOST} numbers"):
            parse(text, MOST)


@given(st.sampled_from(["", "range(", "choice("]), st.lists(st.sampled_from(PIECES), max_size=8))
def test_any_text_gives_values_or_an_error_of_our_own(call, pieces):
    try:
        said = parse(f"x={call}{''.join(pieces)}{')' if call else ''}", MOST)["x"]
    except ValueError as error:
        assert str(error).startswith(("a sweep ", "words like "))  # noqa: PT017 - either end is right
    else:
        assert 0 < len(said) <= MOST
