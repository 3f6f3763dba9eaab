"""The patterns of gitignore(5), for `job_source_exclude` and for folders about which git cannot be asked."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

_TOKEN = re.compile(r"(?P<deep>(?:^|(?<=/))\*\*+(?:/|$))|\*+|\?|\[[!^]?\]?[^\]]*\]|\\.|.", re.DOTALL)


@dataclass(frozen=True)
class Rule:
    pattern: re.Pattern[str]
    negated: bool
    folders_only: bool


def parse(lines: Iterable[str], folder: str = "") -> list[Rule]:
    """`folder` is where the lines were found, relative to the top, with a final slash."""
    rules = []
    for line in lines:
        glob = re.sub(r"(?<!\\) +$", "", line.rstrip("\r\n"))
        if glob.startswith("#"):
            continue
        negated, folders_only = glob.startswith("!"), glob.endswith("/")
        glob = glob.removeprefix("!").removesuffix("/")
        start = re.escape(folder) + ("" if "/" in glob else "(?:.*/)?")
        body = "".join(map(_translate, _TOKEN.finditer(glob.removeprefix("/"))))
        try:
            rules += [Rule(re.compile(start + body, re.DOTALL), negated, folders_only)] if body else []
        except re.error:  # such as a range from z to a, which Git matches with nothing
            continue
    return rules


def read(path: Path, folder: str = "") -> list[Rule]:
    """A missing file has no rules."""
    return parse(path.read_text("utf-8-sig", "surrogateescape").split("\n"), folder) if path.is_file() else []


def _translate(match: re.Match[str]) -> str:
    token = match.group()
    if match["deep"]:
        return "(?:.*/)?" if token.endswith("/") else ".+"
    if token.startswith("*"):
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if token.startswith("[") and len(token) > 2:
        negated = token[1] in "!^"
        members = "".join(char if char == "-" else re.escape(char) for char in token[1 + negated : -1])
        return f"(?!/)[{'^' * negated}{members}]"
    return re.escape(token[-1])


def is_ignored(rules: Sequence[Rule], path: str, *, is_folder: bool) -> bool | None:
    """None where no rule speaks of the path."""
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and rule.pattern.fullmatch(path):
            return not rule.negated
    return None
