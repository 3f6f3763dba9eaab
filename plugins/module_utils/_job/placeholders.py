"""`@{NAME}` and `@{NAME:-default}` in the user's text."""

from __future__ import annotations

import re
from typing import Mapping

from .model import Refusal

NAME = r"[A-Za-z_][A-Za-z0-9_./@-]*"
"""Wider than a variable's, for the names of a sweep, such as `optim.lr`."""
_PLACEHOLDER = re.compile(r"@@\{|@\{(?:(" + NAME + r")(?::-((?:@\{" + NAME + r"\}|[^{}])*))?\})?")
_OF_ONE_RANK = ("RANK", "LOCAL_RANK")


def expand(text: str, values: Mapping[str, str], variable: str) -> str:
    """Replace each placeholder once; what a value holds is never looked at again."""

    def replace(match: re.Match[str]) -> str:
        if match.group() == "@@{":
            return "@{"
        name, default = match.groups()
        if name is None:
            raise Refusal(
                f"{variable} has a malformed placeholder at {text[match.start() : match.start() + 30]!r}",
                "Write @{NAME} or @{NAME:-default}, or @@{ for a literal @{.",
            )
        if name in _OF_ONE_RANK and name not in values:
            summary = f"{variable} uses @{{{name}}}, but all ranks of a node get the same words"
            raise Refusal(summary, f"Have the program read {name} from its environment, or use @{{NODE_RANK}}.")
        if default is not None and not values.get(name):
            return expand(default, values, variable)
        if name not in values:
            raise Refusal(
                f"{variable} uses @{{{name}}}, which is not set there",
                f"Export it in job_setup, give it a default as @{{{name}:-default}}, or write @@{{ for a literal @{{. "
                "A secret, such as a token in job_env, cannot be a placeholder: read it from the environment.",
            )
        return values[name]

    return _PLACEHOLDER.sub(replace, text)


def expand_path(text: str, values: Mapping[str, str], variable: str, home: str, base: str) -> str:
    """An absolute path: `~` is the home, and a relative one starts at `base`."""
    path = expand(text, values, variable)
    if path == "~" or path.startswith("~/"):
        return home + path[1:]
    return path if path.startswith("/") else f"{base.rstrip('/')}/{path}"
