"""What a command has printed on a job's nodes, as a result and for people. Pure."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...module_utils._job import credentials
from ...module_utils._job.model import name_some
from ...module_utils._operations.inside import Ran

Group = Mapping[str, Any]


def merged(ran: Sequence[Ran]) -> list[Group]:
    """Nodes that agree share an entry. The largest group comes first, so the odd ones are last on the screen."""
    hosts: dict[Ran, list[str]] = {}
    for each in ran:
        hosts.setdefault(replace(each, host=""), []).append(each.host)
    return [
        {"hosts": own, "exit_code": it.exit_code, "stdout": it.stdout, "stderr": it.stderr, "error": it.problem or None}
        for it, own in sorted(hosts.items(), key=lambda pair: -len(pair[1]))
    ]


def heading(group: Group) -> str:
    return f"--- {', '.join(group['hosts'])} ---"


def describe(groups: Sequence[Group]) -> str:
    parts = (part for group in groups for part in (heading(group), group["stdout"], group["stderr"]))
    return "\n".join(part.removesuffix("\n") for part in parts if part)


def failures(groups: Sequence[Group]) -> str:
    hosts: dict[str, list[str]] = {}
    for group in groups:
        hosts.setdefault(group["error"], []).extend(group["hosts"])
    return "\n".join(f"{name_some(own)}: {error}" for error, own in hosts.items() if error)


def describe_plan(argv: Sequence[str], nodes: Sequence[str]) -> str:
    return f"Would run on {name_some(nodes)}: {shlex.join(credentials.hidden_words(argv))}"
