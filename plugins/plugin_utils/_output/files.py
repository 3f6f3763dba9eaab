"""A job's files and the jobs' disk use, from the nodes' answers to results and tables. Pure."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...module_utils._job.image import is_within
from ...module_utils._job.model import name_some
from ...module_utils._job.result import Job
from ...module_utils._job.sweep import natural
from ...module_utils._operations.disk import KINDS, DiskUse, Use
from ...module_utils._operations.ls import Row
from .text import moment, table

Result = dict[str, Any]


def size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:.1f} {' kMGT'[power]}B" if power else f"{count} B"


def entries(levels: Mapping[str, Sequence[Row]], job: Job | None) -> list[Result]:
    """Hosts share an entry if they share its folder, or have as many files and bytes under that name."""
    merged: dict[object, Result] = {}
    newest = dict(_newest_checkpoints(levels, job)) if job else {}
    for host, rows in levels.items():
        for row in rows:
            entry = merged.setdefault(
                (row.name, row.place, row.is_shared or (row.bytes, row.files)),
                {
                    **{key: getattr(row, key) for key in ("name", "place", "path", "bytes", "files", "modified")},
                    "hosts": [],
                    "checkpoint": newest.get((row.name, row.place)),
                    "note": row.note or None,
                },
            )
            entry["hosts"].append(host)
    return sorted(merged.values(), key=lambda entry: natural(entry["name"]))


def _newest_checkpoints(levels: Mapping[str, Sequence[Row]], job: Job) -> Iterator[tuple[tuple[str, str], str]]:
    """The name and place of each row that holds one, with the checkpoint's path in the tree."""
    rows = [row for own in levels.values() for row in own]
    for own in job.runs.values() if job.runs else [job]:
        newest = own.record.checkpoints.newest
        for row in (row for row in rows if newest and is_within(newest.path, row.path)):
            below = os.path.relpath(newest.path if newest else "", row.path)
            yield (row.name, row.place), os.path.normpath(os.path.join(row.name, below))


def describe_entries(found: Iterable[Result]) -> str:
    rows = [
        (
            size(each["bytes"]),
            each["files"],
            each["modified"] and moment(each["modified"]),
            each["place"],
            name_some(each["hosts"], 3),
            each["name"] + _remark(each),
        )
        for each in found
    ]
    return table(("SIZE", "FILES", "MODIFIED", "IN", "HOSTS", "NAME"), rows)


def _remark(entry: Result) -> str:
    newest = entry["checkpoint"]
    which = "" if newest == entry["name"].rstrip("/") else f": {newest}"
    remarks = [*filter(None, (newest and f"newest whole checkpoint{which}", entry["note"]))]
    return f"  ({'; '.join(remarks)})" if remarks else ""


def disk_use(by_host: Mapping[str, DiskUse], jobs: Mapping[str, Job]) -> Result:
    """A folder that nodes share counts once for its job, and for each of those nodes."""
    uses: dict[str, dict[str, list[Use]]] = {}
    for host, answer in by_host.items():
        for use in answer.uses:
            uses.setdefault(use.job, {}).setdefault(host, []).append(use)
    listed = [_of_job(name, own, jobs.get(name)) for name, own in uses.items() if name]
    nodes = [
        {
            "host": host,
            "disks": [
                {"path": path, "used": _total(use for use in answer.uses if use.disk == path), **vars(disk)}
                for path, disk in sorted(answer.disks.items())
            ],
        }
        for host, answer in by_host.items()
    ]
    return {"jobs": sorted(listed, key=lambda each: each["bytes"]), "nodes": nodes}


def _of_job(name: str, uses: Mapping[str, Sequence[Use]], job: Job | None) -> Result:
    everywhere = [use for own in uses.values() for use in own]
    return {
        "name": name,
        "state": job.state.value if job else "cleaned",
        "owner": job and job.record.launch.owner,
        "ended_at": job and job.record.ended_at,
        "bytes": _total(everywhere),
        **{kind: _total(use for use in everywhere if use.kind == kind) for kind in KINDS if kind != "state"},
        "logs_and_source": _total(use for use in everywhere if use.kind == "state"),
        "hosts": {host: _total(own) for host, own in uses.items()},
    }


def _total(uses: Iterable[Use]) -> int:
    largest: dict[str, int] = {}
    for use in uses:
        largest[use.identity] = max(largest.get(use.identity, 0), use.bytes)
    return sum(largest.values())


def describe_disk_use(result: Result) -> str:
    kinds = ("bytes", "output", "workdir", "checkpoints", "logs_and_source", "earlier")
    jobs = [
        (
            *(job["name"], job["state"], job["ended_at"] and moment(job["ended_at"])),
            *(size(job[kind]) if job[kind] else None for kind in kinds),
            name_some(list(job["hosts"]), 3),
        )
        for job in result["jobs"]
    ]
    disks = [
        (node["host"], disk["path"], *(size(disk[key]) for key in ("used", "free", "size")))
        for node in result["nodes"]
        for disk in node["disks"]
    ]
    header = ("JOB", "STATE", "ENDED", "TOTAL", "OUTPUT", "WORKDIR", "COPIES", "LOGS+SOURCE", "EARLIER", "HOSTS")
    return f"{table(header, jobs) if jobs else 'No jobs.'}\n\n{table(('HOST', 'DISK', 'JOBS', 'FREE', 'SIZE'), disks)}"
