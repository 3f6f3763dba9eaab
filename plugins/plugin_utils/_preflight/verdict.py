"""From all of preflight's steps to its findings, its table and its result. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...module_utils._job.codec import encode
from ...module_utils._job.model import Cause, Kind, NodeStatus, State, name_some
from .._launch.answers import Answer
from .._output.verdict import Verdict
from . import links, narrowing, nodes
from .layout import why_left_out
from .model import Check, Finding, Layout, Notes, Severity
from .options import PreflightOptions
from .table import describe

ENGINE = "preflight"
_MOST_FINDINGS = 100


@dataclass
class _Sheet:
    cells: dict[str, dict[Check, str]]
    findings: list[Finding] = field(default_factory=list)
    all_reduce: dict[str, Any] | None = None
    footnote: str = ""


def judge(
    answers: Sequence[Answer],
    notes: Mapping[str, Notes],
    layout: Layout,
    hosts: Sequence[str],
    name: str,
    options: PreflightOptions,
) -> Verdict:
    inspection = {host: each.inspection for host, each in notes.items() if each.inspection}
    sheet = _Sheet({host: nodes.cells(inspection[host]) if host in inspection else {} for host in hosts})
    unreachable = {answer.host for answer in answers if answer.view and answer.view.unreachable}
    for host, why in {answer.host: answer.problem for answer in reversed(answers) if answer.problem}.items():
        check = Check.SSH if host in unreachable else Check.SETUP
        sheet.cells[host][check] = "unreachable" if host in unreachable else "failed"
        sheet.findings.insert(0, Finding((host,), check, why.summary, why.remedy))
    sheet.findings += [*nodes.findings(inspection), *links.taken_ports(inspection, hosts[0])]
    _add_network(sheet, layout, notes, options)
    if options.all_reduce:
        _add_all_reduce(sheet, layout, notes, options)

    # What kept a node from being looked at can be ignored only where the node was seen after all.
    findings = _merged([_lenient(each, options) if each.hosts[0] in inspection else each for each in sheet.findings])
    problems = [finding for finding in findings if finding.severity is Severity.PROBLEM]
    cause = _cause(problems[0]) if problems else None
    failed = {host for finding in problems for host in finding.hosts}
    states = {**dict.fromkeys(failed, State.FAILED), **dict.fromkeys(unreachable, State.UNREACHABLE)}
    result = {
        "name": name,
        "engine": ENGINE,
        "state": (State.FAILED if cause else State.SUCCEEDED).value,
        "attempt": 0,
        "nodes": [
            _node(NodeStatus(host, rank, states.get(host, State.SUCCEEDED)), layout, sheet.cells[host])
            for rank, host in enumerate(hosts)
        ],
        "cause": encode(cause),
        "findings": encode(findings[:_MOST_FINDINGS]),
        "all_reduce": sheet.all_reduce,
    }
    return Verdict(result, describe(sheet.cells, findings, sheet.footnote), str(cause or ""))


def _add_network(sheet: _Sheet, layout: Layout, notes: Mapping[str, Notes], options: PreflightOptions) -> None:
    sheet.findings += [
        Finding((each.host or "",), Check.NETWORK, each.summary, each.remedy) for each in layout.problems
    ]
    for host, member in layout.members.items():
        sheet.cells[host][Check.NETWORK] = f"{member.address} ({member.interface})"
    reached = {host: each.reached for host, each in notes.items() if each.reached}
    for host, skew in (skews := links.skews(reached)).items():
        sheet.cells[host][Check.CLOCK] = f"{skew:+.3f} s" if abs(skew) >= 0.001 else "0 s"
    sheet.findings += links.wrong_clocks(skews, options.max_skew)

    broken: dict[str, set[str]] = {peer.host: set() for peer in layout.peers}
    for host, each in reached.items():
        for miss in each.misses:
            broken[host].add(miss.host)
            broken[miss.host].add(host)
    for host in reached:
        sheet.cells[host][Check.CONNECTIONS] = f"{len(broken) - 1 - len(broken[host])} of {len(broken) - 1}"
    for finding in links.blame(layout.peers, reached):
        if notes[finding.hosts[0]].listened is False:
            remedy = "Raise job_start_timeout or the forks. If systemd ends processes at logout, run prepare."
            sheet.findings.append(replace(finding, summary="it stopped listening during the test", remedy=remedy))
        else:
            sheet.findings.append(finding)


def _add_all_reduce(sheet: _Sheet, layout: Layout, notes: Mapping[str, Notes], options: PreflightOptions) -> None:
    for host, each in notes.items():
        if each.inspection and (why := why_left_out(each.inspection, options)):
            sheet.cells[host][Check.ALL_REDUCE] = "left out"
            summary = f"left out of the all-reduce, since {why}"
            sheet.findings.append(
                Finding((host,), Check.ALL_REDUCE, summary, "Fix that, or unset preflight_all_reduce.")
            )
    all_reduce = layout.all_reduce
    if all_reduce is None:
        return
    if not any(each.running for each in notes.values()):
        sheet.footnote = "The all-reduce was not run."
        return
    tried = narrowing.trials(
        all_reduce, layout.members, {host: each.timings for host, each in notes.items() if each.timings}
    )
    whole = tried[-1]
    for host in whole.hosts:
        best = max(
            (trial.bandwidth or 0 for trial in tried if len(trial.hosts) == 2 and host in trial.hosts), default=0
        )
        sheet.cells[host][Check.ALL_REDUCE] = narrowing.rate(best) if best else "failed" if whole.errors else "ok"
    sheet.findings += narrowing.narrow(tried, options.slow_percent)
    outcome = "failed" if whole.errors else narrowing.rate(whole.bandwidth) if whole.bandwidth else "ok"
    sheet.footnote = (
        f"All-reduce of {all_reduce.megabytes} MiB on all {whole.ranks} ranks with {all_reduce.backend}: {outcome}."
    )
    groups = [{"hosts": list(trial.hosts), "ranks": trial.ranks, "bandwidth": trial.bandwidth} for trial in tried]
    sheet.all_reduce = {"backend": all_reduce.backend, "megabytes": all_reduce.megabytes, "groups": groups}


def _lenient(finding: Finding, options: PreflightOptions) -> Finding:
    return replace(finding, severity=Severity.WARNING) if finding.check in options.ignore else finding


def _merged(findings: Sequence[Finding]) -> list[Finding]:
    """The same words about several nodes are said once. Problems come first, in the table's order."""
    hosts: dict[Finding, list[str]] = {}
    for finding in findings:
        hosts.setdefault(replace(finding, hosts=()), []).extend(finding.hosts)
    merged = [replace(finding, hosts=tuple(where)) for finding, where in hosts.items()]
    return sorted(merged, key=lambda finding: (finding.severity is Severity.WARNING, list(Check).index(finding.check)))


def _cause(finding: Finding) -> Cause:
    also = f" (with {name_some(finding.hosts[1:])})" if finding.hosts[1:] else ""
    return Cause(Kind.REFUSED, finding.summary + also, finding.hosts[0], remedy=finding.remedy)


def _node(status: NodeStatus, layout: Layout, cells: Mapping[Check, str]) -> dict[str, Any]:
    member = layout.members.get(status.host)
    return {
        **encode(status),
        "address": member and member.address,
        "interface": member and member.interface,
        "checks": {check.value: cells[check] for check in Check if check in cells},
    }
