"""Writes a job's report from the digests of all hosts."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._job.codec import decode
from ..module_utils._job.merge import merge
from ..module_utils._operations.digest import Digested
from ..plugin_utils._ansible import scratch
from ..plugin_utils._launch.settings import read_secrets
from ..plugin_utils._output.verdict import views_of
from ..plugin_utils._report import sweep
from ..plugin_utils._report.file import write_page
from ..plugin_utils._report.page import render
from ..plugin_utils._tasks.task import REGISTERED, Task, run_task


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        return run_task(self, task_vars, _report, registered=REGISTERED)


def _report(task: Task) -> dict[str, Any]:
    answers = task.registered()
    views, notes = views_of(answers), {answer.host: answer.notes for answer in answers if answer.notes}
    job = merge(views)
    if job is None or not notes:
        return {}
    digests = {host: decode(Digested, each["digest"]) for host, each in notes.items()}
    pattern, secrets = next(iter(notes.values()))["pattern"], read_secrets(task.variables).values()
    compares = job.runs and not job.folds
    page = sweep.render(job, digests, pattern, secrets) if compares else render(job, views, digests, pattern, secrets)
    name, given = f"{job.record.settings.name}-report.html", task.variables.read("report_file")
    to_node = task.variables.read("report_to_node") and bool(job.record.output_dir)
    path = write_page(
        page, given or (str(scratch.path_of(name)) if to_node else name), name, check_mode=task.check_mode
    )
    places, copy = [str(path)] if given or not to_node else [], {}
    if to_node:
        # The master, or else another node that has the folder.
        knowing = [view for view in views if view.record and view.record.launch.id == job.record.launch.id]
        view = min(knowing, key=lambda each: each.host != job.record.launch.master.host)
        copy = {"host": view.host, "host_path": f"{(view.record or job.record).output_dir}/{name}"}
        places.append(f"{copy['host']}:{copy['host_path']}")
    task.tell(text=f"{'The report would go to' if task.check_mode else 'Report:'} {' and '.join(places)}")
    return {"changed": True, "path": str(path), **copy}
