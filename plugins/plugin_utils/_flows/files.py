"""Listing a job's files, and the space that jobs take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._job.model import name_some
from ...module_utils._operations.disk import AskDiskUse, DiskUse
from ...module_utils._operations.ls import ListLevel, Row
from .._output import files
from .._output.verdict import Expect, Verdict, gaps_in_listing, listed_jobs
from .crew import Crew
from .task import Task


def ls(crew: Crew) -> Verdict:
    levels, first = crew.ask(_list_level), crew.first
    path, is_earlier = first.variables.read("ls_path"), first.variables.read("ls_earlier")
    verdict = about_files(crew, is_earlier=is_earlier)
    if verdict.error:
        return verdict
    job = None if is_earlier else verdict.job
    hosts = job.holders if job else crew.hosts
    found = files.entries({host: levels[host] for host in hosts if host in levels}, job)
    missing = [host for host in hosts if host not in levels]
    warnings = [f"{name_some(missing)} cannot be reached, and may have more."] if missing else []
    nothing = f"{first.job_name()} has no {'earlier ' * is_earlier}files" + (f" in {path}." if path else ".")
    text = files.describe_entries(found) if found else "" if path else nothing
    result = {**verdict.result, "files": found}
    return Verdict(result, text, nothing if path and not found else "", warnings=warnings, returned={"files": found})


def about_files(crew: Crew, *, is_earlier: bool) -> Verdict:
    """Earlier files outlive a clean, so they need no job."""
    verdict = crew.verdict(Expect.ANY)
    if is_earlier and verdict.job is None and not crew.verdict(Expect.REMOVABLE).error:
        return Verdict({"name": crew.first.job_name()}, "")
    return verdict


def _list_level(task: Task) -> tuple[Row, ...]:
    read = task.variables.read
    level = task.remote.perform(ListLevel(task.target, read("ls_path") or ".", read("ls_earlier")))
    task.tell(view=level.view)
    return level.rows


def du(crew: Crew, names: Sequence[str] = ()) -> Verdict:
    """Of these jobs, else of the one that is named, else of all."""
    wanted = tuple(names or filter(None, [crew.first.job_name(default="")]))
    crew.on_stage("Measuring the jobs' folders")
    by_host = crew.ask(lambda task: _ask_disk_use(task, wanted))
    if not by_host:
        return crew.verdict(Expect.ANY)
    result = files.disk_use(by_host, listed_jobs(crew.answers))
    unknown = [name for name in wanted if name not in {job["name"] for job in result["jobs"]}]
    error = f"{name_some(list(by_host))}: there is no job named {name_some(unknown)}." if unknown else ""
    verdict = Verdict(result, files.describe_disk_use(result), error, warnings=gaps_in_listing(crew.answers))
    return replace(verdict, returned={"jobs": result["jobs"], "nodes": result["nodes"]})


def _ask_disk_use(task: Task, names: tuple[str, ...]) -> DiskUse:
    found = task.remote.perform(AskDiskUse(task.host, task.state_dir, names))
    task.tell(jobs=found.jobs)
    return found
