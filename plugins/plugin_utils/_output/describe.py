"""A job, for people."""

from __future__ import annotations

import os
import shlex
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._agent.model import Preview
from ...module_utils._job import credentials
from ...module_utils._job.model import Cause, State, name_some
from ...module_utils._job.record import NodeView, PastAttempt, Progress
from ...module_utils._job.result import Job
from ...module_utils._job.settings import Settings
from .._variables.definitions import COLLECTION
from .._variables.reader import Variables
from .checkpoints import describe_checkpoints
from .comparison import describe_comparison
from .describe_queue import describe_waiting, foreign_in_brief, in_line
from .describe_slurm import slurm_job, slurm_notes
from .health import in_brief
from .text import duration, indent, moment, span, table

_ATTEMPTS_SHOWN = 10
_COMMAND_WIDTH = 200


def describe_cause(cause: Cause) -> str:
    return f"{cause}\n{indent(cause.detail)}".rstrip()


def describe_command(settings: Settings) -> str:
    """So that one sees what Ansible has made of `-e job_command=train.py lr=0.1`."""
    return f"Command: {textwrap.shorten(_joined((*settings.command, *settings.args)), _COMMAND_WIDTH)}"


def _joined(words: Sequence[str]) -> str:
    return shlex.join(credentials.hidden_words(words))


def describe_unchanged(job: Job) -> str:
    record = job.record
    past = f"succeeded at {moment(record.ended_at)}" if record.ended_at else "has succeeded"
    state = f"is already {job.state.value}" if job.state.active else f"{past}, and this is that run's result"
    is_mixed = any(run.outdated for run in (job.runs or {}).values())
    how = "with these settings and earlier ones" if is_mixed else "with these settings"
    return f"Nothing was started: {how}, {record.settings.name} {state}. job_replace=true runs it anew."


def describe_job(job: Job, views: Sequence[NodeView], *, history: bool) -> str:
    record, launch = job.record, job.record.launch
    rows = [
        (node.host, node.state.value, span(node.ranks), node.exit_code, f"{member.address} ({member.interface})")
        for node, member in zip(job.nodes, launch.members, strict=False)
    ]
    sharing = {True: ", shared by the nodes", False: ", not shared by the nodes", None: ""}
    parts = [
        *_heading(job),
        *slurm_notes(job),
        *([table(("HOST", "STATE", "RANKS", "EXIT", "ADDRESS"), rows)] if rows else []),
        *_progress(job.progress),
        *in_brief(job),
        *describe_checkpoints(job),
        *([f"Warning: {job.started_over}"] if job.started_over else []),
        *(
            [f"Output: {record.output_dir}{sharing[record.output_shared if len(rows) > 1 else None]}"]
            if record.output_dir
            else []
        ),
        *([f"In its working folder: {name_some(job.written)}"] if job.written else []),
        *(f"{node.host} {node.staged}" for node in job.nodes if node.staged and not node.staged.local),
        *(f"Passed over: {host} {why}." for host, why in job.passed_over.items()),
        *(f"Spare: {host} is {f'not fit: {why}' if why else 'fit'}." for host, why in job.spares.items()),
        *_without_standby(job),
        *(f"{view.host}: {view.damage}" for view in views if view.damage),
    ]
    if any(series["trials"] for series in job.node_results.values()):
        parts.append(describe_series(job.node_results))
    if history and len(job.history) > 1:
        parts.append(_attempts(job.history[-_ATTEMPTS_SHOWN:], job.clock))
    if "comparison" in record.extra:
        parts.append(describe_comparison(record.extra))
    if job.cause:
        parts.append(f"Cause: {describe_cause(job.cause)}")
    return "\n".join(parts)


def _without_standby(job: Job) -> list[str]:
    launch = job.record.launch
    hosts = [host for host in launch.hosts if host not in job.standbys or not job.standbys[host].alive]
    is_shown = hosts and launch.standbys and job.state is State.RUNNING and len(hosts) < len(launch.hosts)
    return [f"No agent was seen on {name_some(hosts)}. heal starts one where it has ended."] if is_shown else []


def _progress(progress: Progress | None) -> list[str]:
    known = progress or Progress()
    parts = [
        *([] if known.step is None else [f"step {known.step}"]),
        *([] if known.loss is None else [f"loss {known.loss:.6g}"]),
        *(f"{name} has been NaN or infinite" for name in known.non_finite),
        *([] if known.silent_for is None else [f"last output {duration(known.silent_for)} ago"]),
    ]
    return [f"Progress: {', '.join(parts)}"] if parts else []


def _heading(job: Job) -> list[str]:
    record = job.record
    if record.waiting or job.runs is not None:
        return describe_waiting(job)
    if queued := slurm_job(job):
        return [f"{record.settings.name}: {job.state.value}, attempt {record.attempt}, Slurm job {queued}"]
    if job.is_healing:
        return [
            f"{record.settings.name}: {job.state.value} (attempt {record.attempt} has ended, and the nodes heal it)"
        ]
    size = f", on {len(job.nodes)} of {record.launch.full_size} nodes" * (len(job.nodes) < record.launch.full_size)
    return [f"{record.settings.name}: {job.state.value}, attempt {record.attempt}, port {record.launch.port}{size}"]


def describe_jobs(jobs: Mapping[str, Job], foreign: Sequence[Mapping[str, Any]] = ()) -> str:
    newest_last = sorted(jobs.items(), key=lambda item: (item[1].state.active, item[1].record.created_at))
    rows: list[Sequence[object]] = [
        (name, job.record.launch.owner, len(job.nodes) or None, *_attempt(job.history[-1], job.clock, in_line(job)))
        for name, job in newest_last
    ]
    rows += [
        (it["name"], it["owner"], len(it["nodes"]) or None, None, it["state"], None, None, foreign_in_brief(it))
        for it in foreign
    ]
    return table(("JOB", "OWNER", "NODES", "ATTEMPT", "STATE", "STARTED", "RAN", "CAUSE"), rows) if rows else "No jobs."


def _attempts(history: Sequence[PastAttempt], now: float) -> str:
    header, rows = ["ATTEMPT", "STATE", "STARTED", "RAN", "CAUSE"], [list(_attempt(past, now)) for past in history]
    if any(past.span[0] is not None for past in history):
        header.insert(-1, "STEPS")
        for row, (first, last) in zip(rows, (past.span for past in history), strict=True):
            row.insert(-1, None if first is None else f"{first}-{last}")
    if len({past.launch_number for past in history}) > 1:
        header.insert(-1, "LAUNCH")
        for row, past in zip(rows, history, strict=True):
            row.insert(-1, past.launch_number or None)
    return table(header, rows)


def _attempt(past: PastAttempt, now: float, note: str = "") -> tuple[object, ...]:
    end = past.ended_at or (now if past.state.active else None)
    return (
        past.attempt,
        past.state.value,
        past.started_at and moment(past.started_at),
        past.started_at and end and duration(end - past.started_at),
        note or (past.cause and f"{past.cause.host or 'job'}: {past.cause.summary}"[:110]),
    )


def describe_preview(host: str, preview: Preview, secrets: Sequence[str]) -> str:
    lines = [
        f"in {preview.workdir}",
        *(f"launcher: {_joined(argv)}" for argv in preview.launchers),
        f"each rank: {_joined(preview.command)}",
        *(credentials.hidden(f"{name}={shlex.quote(value)}") for name, value in sorted(preview.env.items())),
        *(f"{name}=********" for name in secrets),
    ]
    return f"{host} would run:\n" + "\n".join(f"    {line}" for line in lines)


def lines_to_paste(job: Job, views: Sequence[NodeView], variables: Variables, first_log: str) -> str:
    options = []
    for source in variables.get("ansible_inventory_sources", list, ()):
        options += ["-i", _nearby(source)]
    needed = {"job_name": job.record.settings.name, "job_state_dir": job.record.settings.state_dir}
    needed.update(job_owner=variables.read("job_owner"), job_hosts=",".join(variables.read("job_hosts") or ()))
    for name, value in needed.items():
        options += ["-e", f"{name}={shlex.quote(value)}"] if value else []
    if job.record.is_whole or job.record.waiting:
        names = ("status", "logs", "stop")
        return "\n".join(f"  {shlex.join(['ansible-playbook', _playbook(name), *options])}" for name in names)
    host = next((node.host for node in job.nodes if 0 in node.ranks), job.nodes[0].host)
    login = next((view.login for view in views if view.host == host), ())
    tail = ["tail", "-F", first_log]
    commands = [["ansible-playbook", _playbook(name), *options] for name in ("status", "stop")]
    return "\n".join(f"  {shlex.join(argv)}" for argv in (*commands, [*login, shlex.join(tail)] if login else tail))


def _playbook(name: str) -> str:
    installed = COLLECTION.parent.parent.name == "ansible_collections"
    return f"muster.train.{name}" if installed else _nearby(f"{COLLECTION}/playbooks/{name}.yml")


def _nearby(path: str) -> str:
    return path.removeprefix(f"{os.getcwd()}/")


def describe_series(results: Mapping[str, Mapping[str, Any]]) -> str:
    """From each host's own result keys."""
    rows, scores = [], []
    for host, series in results.items():
        for number, trial in enumerate(series["trials"], 1):
            state = ": ".join(filter(None, (trial["state"], trial["reason"])))
            rows.append((host, number, state, _seconds(trial["time"]), trial["log"]))
        score = _seconds(series["score"])
        scores.append(f"Score of {host}: " + (f"{score} s" if score else f"none, as {series['score_reason']}"))
    return "\n".join([table(("HOST", "TRIAL", "STATE", "SECONDS", "LOG"), rows), *scores])


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.3f}"
