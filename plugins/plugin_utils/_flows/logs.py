"""Reading the end of each node's log, and downloading the logs whole."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...module_utils._job.folder import host_folder_name
from ...module_utils._job.model import Refusal
from ...module_utils._node.tail import LogFile, LogQuery
from ...module_utils._operations.tail import ReadLogs
from .._fetch import download
from .._output.meter import Meter
from .._output.verdict import Expect, Verdict
from .crew import Crew
from .task import Task


def logs(crew: Crew) -> Verdict:
    meter = Meter("Fetching the logs", crew.on_stage)
    found = crew.ask(lambda task: read(task, meter.advance))
    return replace(crew.verdict(Expect.LOGS), changed=any(each["files"] for each in found.values()))


def read(task: Task, advance: Callable[[int], object] = int) -> dict[str, Any]:
    """Returns what the module `job_logs` does."""
    variable = task.variables.read
    hosts, logins = variable("logs_host") or (), task.groups.get("slurm_login", ())
    # Slurm's compute nodes are in no inventory.
    for unknown in () if logins else (host for host in hosts if host not in task.play_hosts):
        raise Refusal("logs_host names it, but it is not among the play's hosts", "Correct logs_host.", host=unknown)
    if hosts and task.host not in (*hosts, *logins):
        return {"lines": [], "files": [], "path": "", "attempt": 0}
    nodes = hosts if task.host in logins and task.host not in hosts else ()
    query = LogQuery(
        variable("logs_attempt"), variable("logs_rank"), variable("logs_lines"), nodes, variable("logs_times")
    )
    tail = task.remote.perform(ReadLogs(task.target, query))
    heading = f"==> {task.host}, attempt {tail.attempt}: {tail.path} <=="
    task.tell(view=tail.view, text="\n".join([heading, *tail.lines]) if tail.path else "")
    files = (
        _download(task, tail.files, Path(variable("logs_dest")).expanduser().absolute(), advance)
        if variable("logs_dest")
        else []
    )
    return {
        "changed": bool(files),
        "lines": list(tail.lines),
        "files": files,
        "path": tail.path,
        "attempt": tail.attempt,
    }


def _download(task: Task, wanted: Sequence[LogFile], root: Path, advance: Callable[[int], object]) -> list[str]:
    places, causes = {}, []
    for file in wanted:
        try:
            places[_place_for(task, file, root)] = file.path
        except Refusal as refusal:
            causes.append(refusal.cause)
    failed = {} if task.check_mode else download.copy(task.remote, places, advance)
    causes += [refusal.cause for refusal in failed.values()]
    files = [str(path) for path in places if path not in failed]
    folder = os.path.commonpath([Path(file).parents[1] for file in files] or [root])
    task.tell(text=f"{task.host}: {len(files)} logs in {folder}" if files else "")
    if causes:
        summary = f"all logs were copied from {task.host} except those below"
        raise Refusal(summary, causes[0].remedy, detail="\n".join(cause.summary for cause in causes))
    return files


def _place_for(task: Task, file: LogFile, root: Path) -> Path:
    folder = root / (file.job or task.target.name) / (file.host or host_folder_name(task.host))
    path = folder / f"attempt-{file.attempt}" / (file.name or Path(file.path).name)
    if ".." in path.parts[len(root.parts) :] or not path.is_relative_to(root):
        raise Refusal(f"the node names a log {file.name!r}, which is outside logs_dest", "Check that node.")
    try:
        if not task.check_mode:
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refusal(f"cannot write {path} on the controller: {error.strerror}", "Correct logs_dest.") from None
    return path
