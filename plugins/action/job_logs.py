"""Reads the end of a node's log, or fetches its logs whole."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.folder import host_folder_name
from ..module_utils._job.model import Refusal
from ..module_utils._node.tail import LogFile, LogQuery
from ..module_utils._operations.tail import ReadLogs
from ..plugin_utils._launch.remote import UnreachableError
from ..plugin_utils._tasks.task import NAME, Task, run_task
from ..plugin_utils._variables.options import LOGS_OPTIONS, option_for


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _logs, name=NAME, state_dir=option_for("job_state_dir"), **LOGS_OPTIONS)


def _logs(task: Task) -> dict[str, Any]:
    variables = task.variables
    hosts = variables.read("logs_host") or ()
    # Slurm's compute nodes are in no inventory.
    others = tuple(host for host in hosts if host not in task.task_vars["ansible_play_hosts_all"])
    logins = task.task_vars["groups"].get("slurm_login", ())
    for unknown in () if logins else others:
        raise Refusal("logs_host names it, but it is not among the play's hosts", "Correct logs_host.", host=unknown)
    if hosts and task.host not in hosts and task.host not in logins:
        return {"lines": [], "files": [], "path": "", "attempt": 0}
    attempt, rank = variables.read("logs_attempt"), variables.read("logs_rank")
    lines = variables.read("logs_lines")
    nodes = hosts if task.host in logins and task.host not in hosts else ()
    tail = task.remote.perform(
        ReadLogs(task.target, LogQuery(attempt, rank, lines, nodes, variables.read("logs_times")))
    )
    task.tell(view=tail.view)
    result = {"lines": list(tail.lines), "files": [], "path": tail.path, "attempt": tail.attempt}
    destination = variables.read("logs_dest")
    if destination:
        root = Path(destination).expanduser().absolute()
        files, refusals = [], []
        for file in tail.files:
            try:
                files.append(_fetch(task, file, root))
            except UnreachableError:
                raise
            except Refusal as refusal:
                refusals.append(refusal.cause)
        if refusals:
            summary = f"all logs were copied from {task.host} except those below"
            raise Refusal(summary, refusals[0].remedy, detail="\n".join(cause.summary for cause in refusals))
        folder = os.path.commonpath([Path(file).parents[1] for file in files] or [root])
        task.tell(text=f"{task.host}: {len(files)} logs in {folder}" if files else "")
        return {**result, "changed": bool(files), "files": files}
    heading = f"==> {task.host}, attempt {tail.attempt}: {tail.path} <=="
    task.tell(text="\n".join([heading, *tail.lines]) if tail.path else "")
    return result


def _fetch(task: Task, file: LogFile, root: Path) -> str:
    folder = root / (file.job or task.target.name) / (file.host or host_folder_name(task.host))
    path = folder / f"attempt-{file.attempt}" / (file.name or Path(file.path).name)
    if ".." in path.parts[len(root.parts) :] or not path.is_relative_to(root):
        raise Refusal(f"the node names a log {file.name!r}, which is outside logs_dest", "Check that node.")
    try:
        if not task.check_mode:
            path.parent.mkdir(parents=True, exist_ok=True)
            task.remote.fetch(file.path, path)
    except OSError as error:
        raise Refusal(f"cannot write {path} on the controller: {error.strerror}", "Correct logs_dest.") from None
    return str(path)
