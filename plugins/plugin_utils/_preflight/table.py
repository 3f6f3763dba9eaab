"""Preflight's one table, which fits a screen for any number of nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from ...module_utils._job.model import name_some
from .._output.text import table
from .model import Check, Finding, Severity

_MOST_COLUMNS = 5
_MOST_FINDINGS = 30
_MARKS = {Severity.PROBLEM: "!", Severity.WARNING: "?"}


def describe(cells: Mapping[str, Mapping[Check, str]], findings: Sequence[Finding], footnote: str) -> str:
    """`findings` has the problems first."""
    marks = {(host, each.check): _MARKS[each.severity] for each in reversed(findings) for host in each.hosts}
    worst = {host: _MARKS[each.severity] for each in reversed(findings) for host in each.hosts}
    shown, others = list(cells), []
    if len(shown) > _MOST_COLUMNS:
        odd_first = dict.fromkeys([*(host for finding in findings for host in finding.hosts), *cells])
        shown = list(odd_first)[: max(1, min(len(worst), _MOST_COLUMNS - 1))]
        others = [host for host in cells if host not in shown]

    def row(check: Check) -> list[str]:
        own = [f"{marks.get((host, check), ' ')} {cells[host].get(check, '-')}" for host in shown]
        values = Counter(cells[host].get(check, "-") for host in others)
        mark = min((marks[host, check] for host in others if (host, check) in marks), default=" ")
        rest = [f"{mark} {value}{', ...' * (len(values) > 1)}" for value, _count in values.most_common(1)]
        return [check.label, *own, *rest]

    checks = [c for c in Check if any(c in cells[host] or (host, c) in marks for host in cells)]
    header = ["", *(f"{worst.get(host, ' ')} {host}" for host in shown), *[f"  {len(others)} others"][: len(others)]]
    lines = [
        f"{_MARKS[each.severity]} {name_some(each.hosts)}: {each.summary.rstrip('.')}. {each.remedy}"
        for each in findings[:_MOST_FINDINGS]
    ]
    counts = Counter(finding.severity for finding in findings)
    totals = ", ".join(f"{_some(counts[each], each)} ({_MARKS[each]})" for each in Severity if counts[each])
    last = f"{_some(len(cells), 'node')}: {totals or 'nothing is wrong'}."
    return "\n".join([table(header, map(row, checks)), "", *filter(None, [footnote]), *lines, last])


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
