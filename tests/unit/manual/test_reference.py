import re

import pytest

from ansible_collections.muster.train.plugins.plugin_utils._variables.definitions import DEFINITIONS
from ansible_collections.muster.train.plugins.plugin_utils._variables.specs import without_markup
from tools.lab.lab import ROOT
from tools.reference import definition_files, pages

PAGES = {**definition_files(), **pages()}
REFERENCE = PAGES[ROOT / "docs/reference/variables.md"]


def test_the_files_made_from_the_definitions_are_current():
    stale = [str(path) for path, text in PAGES.items() if not path.exists() or path.read_text("utf-8") != text]
    assert not stale, "Run `make docs`."


def test_every_variable_is_in_the_reference():
    assert set(DEFINITIONS) <= set(re.findall(r"^\| `(\w+)` \|", REFERENCE, re.MULTILINE))


def test_a_default_has_its_own_column_and_no_markup_is_left():
    assert "| `job_stop_grace` | Seconds from TERM to KILL. | `30` |" in REFERENCE
    assert not re.findall(r"\b(?:[BCEILMOPRUV]|RV)\(.{0,30}", REFERENCE)


@pytest.mark.parametrize(
    ("written", "shown"),
    [("C(a) or V(b)", "`a` or `b`"), (r"V(loss (\\d+\))", r"`loss (\d+)`"), ("ABC(d)", "ABC(d)"), ("V()", "``")],
)
def test_markup_becomes_code(written, shown):
    assert without_markup(written, "`") == shown
