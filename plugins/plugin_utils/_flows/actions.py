"""Where flows and steps meet Ansible's modules: options in, and a task's result out."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ansible.plugins.action import ActionBase

from ...module_utils._job.codec import decode, encode
from ...module_utils._job.model import Refusal
from .._ansible import scratch
from .._ansible.binding import Binding
from .._ansible.play_task import PlayTask
from .._launch.answers import Answer, views_of
from .._output.describe import lines_to_paste
from .._output.result_file import write_result
from .._output.verdict import Expect, Verdict, judge
from .crew import Crew
from .task import Spec, Task

Result = dict[str, Any]
_ANSWERS = "_answers"
"""In a task's result: the name of the file with its answers, for `job_result`."""


def options_of(action: ActionBase, spec: Spec) -> dict[str, Any]:
    """Those that take a variable's place are left as they are, for its own converter and its own messages."""
    plain = {name: {"type": "raw"} if "variable" in keys else dict(keys) for name, keys in spec.items()}
    options: dict[str, Any] = action.validate_argument_spec(plain)[1]
    return options


def run_step(action: ActionBase, variables: Any, step: Callable[..., Result], spec: Spec) -> Result:
    """For a module that acts on its own host. The step gets the task, and the options that are no variables."""
    own = {name: value for name, value in options_of(action, spec).items() if "variable" not in spec[name]}
    task = Task(Binding(action, variables), spec)
    try:
        result = {"changed": False, **step(task, **own)}
    except Refusal as refusal:
        cause = task.fail(refusal)
        result = {"changed": False, "failed": True, "msg": str(cause), "cause": encode(cause)}
    return {**result, _ANSWERS: _kept([task.answer])}


def run_flow(action: ActionBase, variables: Any, flow: Callable[[Crew], Verdict], spec: Spec, name: str = "") -> Result:
    """For a module that does a whole flow. One fork runs it for all hosts, and each host gets its result."""
    options_of(action, spec)
    task = PlayTask(action, variables)

    def run() -> str:
        crew = Crew.of(task.hosts, lambda host: Task(task.bind(host), spec, name))
        verdict = verdict_of(crew, flow, Task(task.bind(task.host), spec, name))
        result = {**published(Task(task.bind(task.host), spec), verdict, crew.answers), _ANSWERS: _kept(crew.answers)}
        if error := result.pop("error"):
            result.update(failed=True, msg=error, cause=verdict.result.get("cause"))
        return json.dumps([verdict.hosts, result])

    hosts, result = json.loads(scratch.shared(task.id, task.host, task.forked_hosts, run))
    if hosts and task.host not in hosts and (task.forked_hosts or "job" not in result):
        return {"skipped": True, "started": False, "msg": "The host is not among those of the job."}
    return dict(result)


def verdict_of(crew: Crew, flow: Callable[[Crew], Verdict], own: Task, engine: str | None = None) -> Verdict:
    """Also of a flow that is refused as a whole."""
    try:
        return flow(crew)
    except Refusal as refusal:
        own.tell(engine=engine, name=next((answer.name for answer in crew.answers if answer.name), ""))
        own.fail(Refusal.of(refusal.cause))
        return judge([own.answer], Expect.ANY, force=False)


def published(task: Task, verdict: Verdict, answers: Sequence[Answer], *, will_fail: bool = True) -> Result:
    """Show the verdict, write it to job_result_file, and return it for the play and for AWX.

    With `will_fail`, the caller fails with the error if there is one, which shows it.
    """
    task.show(verdict.beside_error if will_fail and verdict.beside_error is not None else verdict.text)
    if verdict.job and verdict.job.state.active and any(answer.plan for answer in answers) and not verdict.error:
        task.show(lines_to_paste(verdict.job, views_of(answers), task.variables, _first_log(verdict)))
    for warning in verdict.warnings:
        task.warn(warning)
    result = {"changed": verdict.changed, **verdict.returned, "error": verdict.error}
    if not verdict.result:
        return result
    try:
        write_result(task.variables, verdict.result)
    except Refusal as refusal:
        result["error"] = verdict.error or str(refusal)
    stats = {"data": {"muster_job": verdict.result}, "per_host": False, "aggregate": False}
    return {**result, "job": verdict.result, "ansible_stats": stats}


def _first_log(verdict: Verdict) -> str:
    nodes = verdict.job.nodes if verdict.job else ()
    log = next((node.log for node in nodes if 0 in node.ranks and node.log), None)
    return f"{os.path.dirname(log)}/rank-0.log" if log else next((node.log or "" for node in nodes), "")


def _kept(answers: Sequence[Answer]) -> str:
    """In a file, so that a result stays short, and no Ansible release templates the user's text in it."""
    name = uuid.uuid4().hex[:12]
    scratch.path_of(f"answers-{name}").write_text(json.dumps([encode(replace(each, notes={})) for each in answers]))
    return name


def registered(variables: Mapping[str, Any], names: Sequence[str]) -> list[Answer]:
    """What the play's hosts have registered under these names, step by step and in the play's order."""
    hosts = [variables["hostvars"][host] for host in variables["ansible_play_hosts_all"]]
    results = (each.get(name) for name in names for each in hosts)
    files = dict.fromkeys(result[_ANSWERS] for result in results if isinstance(result, Mapping) and _ANSWERS in result)
    return [
        decode(Answer, each) for name in files for each in json.loads(scratch.path_of(f"answers-{name}").read_text())
    ]
