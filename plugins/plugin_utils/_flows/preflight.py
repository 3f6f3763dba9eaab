"""Checking the nodes as a launch would meet them: each alone, each pair's connection, and an all-reduce."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from ...module_utils._operations.preflight.all_reduce import AwaitAllReduce, Running, StartAllReduce, Timings
from ...module_utils._operations.preflight.inspect_node import Inspection, InspectNode
from ...module_utils._operations.preflight.reach import Dismiss, Reach
from .._launch.settings import read_secrets, read_settings
from .._output.verdict import Verdict
from .._preflight.layout import lay_out, schedule_of
from .._preflight.model import AllReducePlan, Layout, Notes
from .._preflight.options import PreflightOptions
from .._preflight.verdict import judge
from .._variables.definitions import COLLECTION
from .crew import Crew
from .task import Task

_PROGRAM = COLLECTION / "roles/preflight/files/all_reduce.py"


def preflight(crew: Crew) -> Verdict:
    def note(field: str, step: Callable[[Task], object], hosts: Iterable[str]) -> None:
        for host, value in crew.ask(step, hosts).items():
            notes[host] = replace(notes[host], **{field: value})  # type: ignore[arg-type]

    crew.on_stage("Checking the nodes")
    options = PreflightOptions.read(crew.first.variables)
    nodes = crew.ask(lambda task: inspect(task, options.listening_seconds))
    notes, layout = {host: Notes(node) for host, node in nodes.items()}, lay_out(nodes, options)
    servers = {host: node.echo_server.process for host, node in nodes.items() if node.echo_server}
    peers, seconds = [peer.host for peer in layout.peers], options.connect_timeout
    note("reached", lambda task: task.remote.perform(Reach(task.host, layout.peers, seconds)), peers)
    note("listened", lambda task: task.remote.perform(Dismiss(servers[task.host])), servers)
    if (plan := layout.all_reduce) and not crew.first.check_mode:
        note("running", lambda task: _start_all_reduce(task, layout, plan), plan.groups[-1].hosts)
        running = {host: each.running for host, each in notes.items() if each.running}
        note("timings", lambda task: _await_all_reduce(task, plan, running[task.host]), running)
    return judge(crew.answers, notes, layout, crew.hosts, crew.first.job_name("preflight"), options)


def inspect(task: Task, listening_seconds: Callable[..., float] = lambda *_: 0) -> Inspection:
    """It leaves a listener for so many seconds, which follow from the number of hosts and the settings."""
    name = task.job_name("preflight")
    task.variables.require_well_spelt()
    settings, source = read_settings(task.variables, name, "torchrun", runs_command=False)
    seconds, has_command = listening_seconds(len(task.play_hosts), settings), bool(task.variables.read("job_command"))
    found: Inspection = task.remote.perform_with_source(source, InspectNode(settings, task.host, seconds, has_command))
    return found


def _start_all_reduce(task: Task, layout: Layout, plan: AllReducePlan) -> Running:
    settings, source = read_settings(task.variables, task.job_name("preflight"), "torchrun", runs_command=False)
    schedule, secrets = schedule_of(task.host, layout.members, plan), read_secrets(task.variables)
    kept_for = 2 * _longest(task, plan)  # until the forks come round to this host
    start = StartAllReduce(settings, layout.members[task.host], _PROGRAM.read_text(), schedule, secrets, kept_for)
    running: Running = task.remote.perform_with_source(source, start)
    return running


def _await_all_reduce(task: Task, plan: AllReducePlan, running: Running) -> Timings | None:
    if running.process is None:
        return None
    return task.remote.perform(AwaitAllReduce(running.process, running.output, _longest(task, plan)))


def _longest(task: Task, plan: AllReducePlan) -> float:
    importing: float = task.variables.read("job_start_timeout")
    return importing + (plan.groups[-1].round + 1) * plan.round_seconds
