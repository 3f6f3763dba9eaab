"""The nodes with their jobs and GPUs, as a result and as a table. Pure."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...module_utils._job.model import name_some
from .._launch.answers import Answer
from .text import spans

HEADER = ("HOST", "JOBS", "GPUS", "MODEL", "BUSY", "MEMORY", "HELD BY")


def nodes_of(answers: Sequence[Answer]) -> list[dict[str, Any]]:
    return [
        {
            "host": answer.host,
            "state": "unreachable" if answer.view and answer.view.unreachable else "up",
            "jobs": _jobs(answer),
            "gpus": answer.notes.get("devices", []),
            "problem": answer.problem.summary if answer.problem else (answer.notes["problem"] or {}).get("summary"),
        }
        for answer in answers
    ]


def _jobs(answer: Answer) -> list[str]:
    own = (
        name for name, view in (answer.jobs or {}).items() if view.alive and not (view.record and view.record.waiting)
    )
    return sorted({*own, *(notice.name for notice in answer.notices if notice.ticket < 0)})


def rows(nodes: Sequence[Mapping[str, Any]]) -> Iterator[Sequence[object]]:
    """GPUs of one node that have the same holders share a row."""
    for node in nodes:
        lead = (node["host"], ", ".join(node["jobs"]))
        if not node["gpus"]:
            yield (*lead, "" if node["problem"] else "none", "", "", "", node["problem"])
        alike: dict[tuple[str, ...], list[Any]] = {}
        for gpu in node["gpus"]:
            alike.setdefault((gpu["model"], *sorted(_holders(gpu))), []).append(gpu)
        for (model, *_who), gpus in alike.items():
            numbers = spans([int(gpu["index"]) for gpu in gpus])
            yield (*lead, numbers, model.removeprefix("NVIDIA "), _busy(gpus), _memory(gpus), _held_by(gpus))
            lead = (node["host"], "")


def _holder(process: Mapping[str, Any]) -> str:
    what = f"job {process['job']}" if process["job"] else process["program"]
    return f"{process['user']}: {what}" if what else "unknown"


def _holders(gpu: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each with its pids, unless it is a job. Another account's ranks cannot be told from other processes."""
    reserved = gpu["reserved_by"]
    found: dict[str, list[str]] = {f"{reserved['owner']}: job {reserved['job']}": []} if reserved else {}
    for process in (each for each in gpu["processes"] if not (reserved and each["job"] == reserved["job"])):
        if not process["ignored"]:
            found.setdefault(_holder(process), []).extend([] if process["job"] else [str(process["pid"])])
    return {f"BROKEN: it {gpu['fault']}": [], **found} if gpu["fault"] else found


def _held_by(gpus: Sequence[Any]) -> str:
    pids: dict[str, list[str]] = {}
    for gpu in gpus:
        for who, own in _holders(gpu).items():
            pids.setdefault(who, []).extend(own)
    named = (f"{who} (pid {name_some(list(dict.fromkeys(own)), 3)})" if own else who for who, own in pids.items())
    return "; ".join(named) or "free"


def _busy(gpus: Sequence[Any]) -> str:
    known = [gpu["busy_percent"] for gpu in gpus if gpu["busy_percent"] is not None]
    return f"{sum(known) / len(known):.0f}%" if known else ""


def _memory(gpus: Sequence[Any]) -> str:
    """That of the fullest."""
    gpu = max(gpus, key=lambda each: each["used_mib"])
    total = f"/{gpu['total_mib'] / 1024:.0f}" if gpu["total_mib"] else ""
    return f"{gpu['used_mib'] / 1024:.1f}{total} GiB"
