"""The tables for an engine's own result keys. Pure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._output.comparison import limit_in_force, size

Result = Mapping[str, Any]


@dataclass(frozen=True)
class Cell:
    text: object = None
    look: str = ""
    """`state`, `words` for text that may wrap, or `meter` for a bar."""
    percent: float = 0


@dataclass(frozen=True)
class Headline:
    label: str
    figure: str
    remark: str


@dataclass(frozen=True)
class Sheet:
    key: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    remark: str = ""
    headline: Headline | None = None
    notes: Sequence[str] = ()


def of(result: Result) -> list[Sheet]:
    makers = {"trials": _trials, "comparison": _comparison, "folds": _folds, "slurm": _slurm}
    return [sheet for key, make in makers.items() if result.get(key) for sheet in make(result)]


def _trials(result: Result) -> Iterator[Sheet]:
    nodes = [node for node in result["nodes"] if "trials" in node]
    trials = [(node["host"], number, trial) for node in nodes for number, trial in enumerate(node["trials"], 1)]
    longest = max((trial["time"] or 0 for _host, _number, trial in trials), default=0)
    rows = [
        (
            *(Cell(host), Cell(number), Cell(trial["state"], "state"), Cell(_seconds(trial["time"]))),
            *(_meter(trial["time"], longest), Cell(trial["reason"] or "", "words")),
        )
        for host, number, trial in trials
    ]
    scores = [
        f"Score of {node['host']}: {_seconds(node['score']) or 'none, as ' + node['score_reason']}" for node in nodes
    ]
    remark = result["score_reason"] or (f"of {nodes[0]['host']}" if nodes[1:] else "by MLPerf's rule")
    headline = Headline("Score", _seconds(result["score"]) or "none", remark)
    header = ("Host", "Trial", "State", "Time", "", "")
    yield Sheet("trials", "Trials", header, rows, result.get("benchmark", ""), headline, scores)


def _comparison(result: Result) -> Iterator[Sheet]:
    runs = result["comparison"]
    best, first = max(runs, key=lambda run: run["global_throughput"] or 0), runs[0]["global_throughput"]
    rows = [
        (
            *(Cell(run["transport"]), Cell(run["state"], "state"), Cell(_rate(run["global_throughput"]))),
            _meter(run["global_throughput"], best["global_throughput"]),
            Cell(first and run["global_throughput"] and f"{run['global_throughput'] / first:.2f}"),
            *(Cell(_rate(run["local_throughput"])), Cell(_seconds(run["seconds"]))),
            *(Cell(limit_in_force(run["limits"], f"net.core.{name}")) for name in ("rmem_max", "wmem_max")),
        )
        for run in runs
    ]
    fastest = _rate(best["global_throughput"])
    yield Sheet(
        "comparison",
        "Transports",
        ("Transport", "State", "Total", "", "Ratio", "Per rank", "Mean", "rmem_max", "wmem_max"),
        rows,
        f"{runs[0]['ranks']} ranks with {result['benchmark']}",
        Headline("Fastest", best["transport"], fastest) if fastest else None,
        [f"{run['transport']}: {note}" for run in runs for note in run["notes"]],
    )


def _folds(result: Result) -> Iterator[Sheet]:
    folds = result["folds"]
    rows = [
        (
            *(Cell(fold["fold"]), Cell(fold["state"], "state"), Cell(fold["attempt"]), Cell(fold["slurm"]["job_id"])),
            Cell(": ".join(filter(None, map((fold["cause"] or {}).get, ("host", "summary")))), "words"),
        )
        for fold in folds
    ]
    done = sum(fold["state"] == "succeeded" for fold in folds)
    headline = Headline("Folds", f"{done} of {len(folds)}", "have succeeded")
    yield Sheet("folds", "Folds", ("Fold", "State", "Attempt", "Slurm job", "Cause"), rows, headline=headline)


def _slurm(result: Result) -> Iterator[Sheet]:
    if "folds" not in result:
        slurm = result["slurm"]
        titles = {"job_id": "Job", "state": "State", "reason": "Reason", "node_list": "Nodes", "requeues": "Requeues"}
        row = [*(Cell(slurm.get(key)) for key in titles), Cell(", ".join(slurm.get("excluded", ())) or None, "words")]
        notes = [f"Slurm gave no answer: {slurm['error']}"] if slurm.get("error") else []
        yield Sheet("slurm", "Slurm", (*titles.values(), "Excluded"), [row], notes=notes)


def _meter(value: float | None, full: float | None) -> Cell:
    return Cell(look="meter", percent=round(100 * value / full, 1) if value and full else 0)


def _seconds(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:,.3f} s" if seconds >= 1 else f"{seconds:.4g} s"


def _rate(bytes_a_second: float | None) -> str | None:
    return f"{size(bytes_a_second)}/s" if bytes_a_second else None
