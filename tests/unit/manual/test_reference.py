import re

import pytest

from ansible_collections.muster.train.plugins.plugin_utils._engines.registry import ENGINES
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import variables_read
from ansible_collections.muster.train.plugins.plugin_utils._variables.specs import without_markup
from tools.lab.lab import ROOT
from tools.reference import pages

PAGES = pages()
REFERENCE = PAGES[ROOT / "docs/variables.md"]


def test_the_pages_made_from_the_specs_are_current():
    stale = [str(path) for path, text in PAGES.items() if not path.exists() or path.read_text("utf-8") != text]
    assert not stale, "Run `make docs`."


@pytest.mark.parametrize("engine", ENGINES)
def test_every_variable_that_a_launch_reads_is_in_the_reference(engine):
    assert variables_read(engine) <= set(re.findall(r"^\| `(\w+)` \|", REFERENCE, re.MULTILINE))


def test_a_default_has_its_own_column_and_no_markup_is_left():
    assert "| `job_stop_grace` | Seconds from TERM to KILL. | `30` |" in REFERENCE
    assert not re.findall(r"\b(?:[BCEILMOPRUV]|RV)\(.{0,30}", REFERENCE)


@pytest.mark.parametrize(
    ("written", "shown"),
    [("C(a) or V(b)", "`a` or `b`"), (r"V(loss (\\d+\))", r"`loss (\d+)`"), ("ABC(d)", "ABC(d)"), ("V()", "``")],
)
def test_markup_becomes_code(written, shown):
    assert without_markup(written, "`") == shown
