"""The links between the Markdown files, and the pages that other files name."""

import re
import subprocess

import pytest

from tools.lab.lab import ROOT

LISTED = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True)
FILES = sorted(path for name in LISTED.split("\0") if (path := ROOT / name).is_file())
PAGES = [path for path in FILES if path.suffix == ".md"]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them: lower case, no punctuation, and a number after a heading that repeats."""
    names = [
        re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in re.findall(r"(?m)^#+ (.+)", prose(page))
    ]
    return {f"{name}-{names[:at].count(name)}" if name in names[:at] else name for at, name in enumerate(names)}


def links(page):
    """The file and the anchor of each relative link."""
    found = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_relative_link_and_anchor_resolves(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_page_that_code_or_a_message_names_exists():
    named = {name for path in FILES for name in re.findall(rb"\bdocs/[\w/-]+\.md", path.read_bytes())}
    assert named
    assert [name for name in named if not (ROOT / name.decode()).exists()] == []


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    manual = {page for page in PAGES if page.is_relative_to(ROOT / "docs")}
    assert manual - {target for target, _anchor in links(index)} == {index}
