"""Launching again what an earlier launch ran."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...module_utils._job.model import Refusal, name_some
from ...module_utils._job.settings import Settings
from ...module_utils._node.launches import LaunchRecord
from ...module_utils._node.output_folder import follows_name
from ...module_utils._operations.launches import PackShipped
from .._launch.answers import plan_in
from .._launch.settings import local_source
from .._output.verdict import Verdict
from .._source.source import Source
from . import launch
from .crew import Crew
from .heal import adapt, bring_archive
from .joining import Lineup
from .recall import Found
from .task import Task


def rerun(crew: Crew) -> Verdict:
    crew.on_stage("Asking the nodes")
    first, asking = crew.first, crew.anew()
    name, number = first.job_name(), first.variables.read("rerun_launch")
    found = Found.on(asking, number)
    (model, record), records = found.require(asking, number), found.records
    if record.is_masked:
        summary = f"launch {record.number} of {name} had a credential in its settings, which a clean does not keep"
        raise Refusal(summary, "Launch it by hand, with the credential in job_secret_env.")
    new_name = first.variables.read("rerun_name") or name
    hosts = _hosts(first, record, found)

    def settings_on(host: str) -> Settings:
        own = records[host].settings if host in records else adapt(crew, record.settings, model, host)
        return _renamed(own, name, new_name)

    settings_on(model)  # what it refuses needs no download
    crew.on_stage("Fetching the source")
    sources = {digest: _source(asking, records, digest) for digest in {it.settings.source for it in records.values()}}
    fixed = {variable: record.settings.value(variable) for variable in ("job_nodes", "job_self_heal")}
    fixed.update(job_name=new_name, job_image=record.settings.image, job_after=record.after, job_hosts=tuple(hosts))
    fixed.update(job_queue=record.queue or first.variables.read("job_queue"))
    fixed.update(job_fresh=first.variables.read("rerun_fresh"), job_replace=first.variables.read("job_replace") is True)

    def task_on(host: str) -> Task:
        settings = settings_on(host)
        return crew.task(host).having(fixed, (settings, sources[settings.source]))

    engine, waits = record.settings.engine, first.variables.read("job_wait")
    others = [host for host in found.replies if host not in hosts and engine != "trials"]
    again = replace(Crew.of([*hosts, *others], task_on, crew.on_stage), answers=crew.answers)
    if record.settings.backend == "slurm":
        verdict = launch.submit(again, engine, waits=waits)
    else:
        verdict = launch.launch(again, Lineup(engine, hosts, others), waits=waits)
    plan = plan_in(crew.answers)
    now = Found.on(again.anew(hosts), plan.launch.number).records if plan and plan.starts and verdict.job else {}
    changes = _package_changes(records, now)
    moved = f"It ran on {name_some(record.hosts)}, and now has {name_some(hosts)}." if hosts != [*record.hosts] else ""
    unshipped = (
        "" if record.settings.source else "That launch shipped no source, so the code is what the nodes have now."
    )
    told = {"name": name, "launch_number": record.number, "packages": changes}
    warnings = [*verdict.warnings, *filter(None, (moved, unshipped, _in_words(changes or [], record.number)))]
    return replace(verdict, result={**verdict.result, "rerun": told}, warnings=warnings)


def _hosts(task: Task, record: LaunchRecord, found: Found) -> list[str]:
    """As in a heal, a spare takes the place of a host that is gone."""
    if task.names_hosts:
        return task.job_hosts()[: 1 if record.settings.backend == "slurm" else None]
    if record.settings.value("job_nodes") and (left := [host for host in record.hosts if host in found.replies]):
        return left
    group = "slurm_login" if record.settings.backend == "slurm" else "spares"
    spares = (str(host) for host in task.groups.get(group, ()) if host in found.replies and host not in record.hosts)
    hosts = [host if host in found.replies else next(spares, "") for host in record.hosts]
    if not all(hosts):
        summary = f"launch {record.number} ran there, and the host cannot be reached or is not in the play"
        raise Refusal(summary, "Add a spare, or name other hosts in job_hosts.", host=record.hosts[hosts.index("")])
    return hosts


def _renamed(settings: Settings, name: str, new_name: str) -> Settings:
    """One run of a sweep becomes a sweep of that run. A new name never shares the output folder of the old."""
    if name != settings.name:
        run = name[len(settings.name) + 1 :]
        if new_name in (name, settings.name) or run not in settings.runs:
            remedy = f"Give it a name of its own with rerun_name, or rerun {settings.name}."
            raise Refusal(f"{name} is a run of the sweep {settings.name}", remedy)
        settings = replace(settings, runs={run: settings.runs[run]})
    if new_name != settings.name and not (follows_name(settings) or "@{MUSTER_SOURCE}" in settings.output_dir):
        settings = replace(settings, output_dir=f"{settings.output_dir.rstrip('/')}-{new_name}")
    return replace(settings, name=new_name)


def _source(crew: Crew, records: Mapping[str, LaunchRecord], digest: str) -> Source | None:
    """From the first node that has it, else from this machine if job_source has the same content."""
    if not digest:
        return None
    record = next(iter(records.values()))
    name, revision = record.settings.name, record.revision
    commit = f"commit {revision.commit[:12]}{' with uncommitted changes' * revision.dirty}" if revision else ""
    summary = ", ".join(filter(None, (f"Source: that of launch {record.number} of {name}", commit)))

    def bring(task: Task) -> bool:
        archive = task.remote.perform(PackShipped(task.target, digest))
        return bool(archive.path and bring_archive(task, archive, digest))

    crew = crew.about(name)
    if any(crew.ask_one(bring, host) for host in records):
        return Source(digest, revision=revision, summary=summary)
    with contextlib.suppress(Refusal):
        if (local := local_source(crew.first.variables)) and local.digest == digest:
            return replace(local, revision=revision, summary=summary)
    raise Refusal(
        f"no node that can be reached has the files of launch {record.number} of {name}: it was cleaned, "
        "or they were given up for lack of space",
        f"Point job_source at the same files{commit and f' ({commit})'}, and rerun.",
        detail="\n".join(str(each.problem) for each in crew.answers if each.problem),
    )


def _package_changes(
    before: Mapping[str, LaunchRecord], now: Mapping[str, LaunchRecord]
) -> list[dict[str, Any]] | None:
    """None where either launch's packages are not known. A new host is compared with the old master."""
    hosts: dict[tuple[str, str | None, str | None], list[str]] = {}
    pairs = [(host, before.get(host, next(iter(before.values()))).packages, it.packages) for host, it in now.items()]
    known = [(host, old, new) for host, old, new in pairs if old and new]
    for host, old, new in known:
        for package in (package for package in sorted({*old, *new}) if old.get(package) != new.get(package)):
            hosts.setdefault((package, old.get(package), new.get(package)), []).append(host)
    rows = [dict(zip(("name", "before", "now", "hosts"), (*key, hosts[key]), strict=True)) for key in hosts]
    return rows if known else None


def _in_words(changes: list[dict[str, Any]], number: int) -> str:
    by_hosts: dict[str, list[str]] = {}
    for each in changes:
        words = f"{each['name']} {each['before'] or 'none'} -> {each['now'] or 'none'}"
        by_hosts.setdefault(name_some(each["hosts"]), []).append(words)
    return "\n".join(
        f"{hosts}: packages have changed since launch {number}: {name_some(words, 20)}."
        for hosts, words in by_hosts.items()
    )
