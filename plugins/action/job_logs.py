"""Reads the end of a node's log, or fetches its logs whole."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.folder import host_folder_name
from ..module_utils._job.model import Refusal
from ..module_utils._operations.tail import LogFile, ReadLogs
from ..plugin_utils import _convert as convert
from ..plugin_utils._step import NAME, Step, run_step


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_step(self, task_vars, _logs, name=NAME)


def _logs(step: Step) -> dict[str, Any]:
    variables = step.variables
    hosts = variables.get("logs_host", convert.listed(convert.text), ())
    # Slurm's compute nodes are in no inventory.
    others = tuple(host for host in hosts if host not in step.task_vars["ansible_play_hosts_all"])
    logins = step.task_vars["groups"].get("slurm_login", ())
    for unknown in () if logins else others:
        raise Refusal("logs_host names it, but it is not among the play's hosts", "Correct logs_host.", host=unknown)
    if hosts and step.host not in hosts and step.host not in logins:
        return {"lines": [], "files": []}
    attempt, rank = variables.get("logs_attempt", convert.whole(1)), variables.get("logs_rank", convert.whole())
    lines = variables.get("logs_lines", convert.whole(1), 40)
    nodes = hosts if step.host in logins and step.host not in hosts else ()
    tail = step.remote.perform(ReadLogs(step.target, attempt, rank, lines, nodes))
    step.tell(view=tail.view)
    destination = variables.get("logs_dest", convert.text)
    if destination:
        root = Path(destination).expanduser().absolute()
        files = [_fetch(step, file, root) for file in tail.files]
        folder = os.path.commonpath([Path(file).parents[1] for file in files] or [root])
        step.tell(text=f"{step.host}: {len(files)} logs in {folder}" if files else "")
        return {"changed": bool(files), "lines": list(tail.lines), "files": files}
    heading = f"==> {step.host}, attempt {tail.attempt}: {tail.path} <=="
    step.tell(text="\n".join([heading, *tail.lines]) if tail.path else "")
    return {"lines": list(tail.lines), "files": []}


def _fetch(step: Step, file: LogFile, root: Path) -> str:
    folder = root / (file.job or step.target.name) / (file.host or host_folder_name(step.host))
    path = folder / f"attempt-{file.attempt}" / (file.name or Path(file.path).name)
    if ".." in path.parts[len(root.parts) :] or not path.is_relative_to(root):
        raise Refusal(f"the node names a log {file.name!r}, which is outside logs_dest", "Check that node.")
    try:
        if not step.check_mode:
            path.parent.mkdir(parents=True, exist_ok=True)
            step.remote.fetch(file.path, path)
    except OSError as error:
        raise Refusal(f"cannot write {path} on the controller: {error.strerror}", "Correct logs_dest.") from None
    return str(path)
