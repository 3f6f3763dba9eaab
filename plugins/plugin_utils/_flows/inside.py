"""Going into a job: running a command on its nodes, and conversations with one of them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...module_utils._inside.wire import Wire
from ...module_utils._job.model import Refusal, State, name_some
from ...module_utils._job.record import require_owner
from ...module_utils._job.result import Job
from ...module_utils._operations.inside import Converse, Exec, Ran
from .._ansible.threads import TURN
from .._output import commands
from .._output.verdict import Verdict
from .crew import Crew
from .manage import status
from .task import Task

_GATHERING_SECONDS = 600


@dataclass(frozen=True)
class Inside:
    """A job that has nodes to go into."""

    crew: Crew
    job: Job

    @classmethod
    def of(cls, crew: Crew) -> Inside:
        name = crew.first.job_name()
        found = status(crew)
        job = found.job
        if job is None:
            cause = found.result["cause"]
            raise Refusal(cause["summary"], cause["remedy"], host=cause["host"])
        if job.runs is not None:
            runs = [run.record.settings.name for run in job.runs.values() if run.state is State.RUNNING]
            example = next(iter(runs), f"{name}.RUN")
            raise Refusal(f"{name} is a sweep, whose runs are jobs of their own", f"Name one, such as {example}.")
        if job.record.waiting:
            raise Refusal(f"the job {name} has not been given nodes", "See its status.")
        if job.login and job.state is not State.RUNNING:
            raise Refusal(f"the job {name} is {job.state.value}", "Under Slurm, only a running job can be entered.")
        require_owner(job.record, crew.first.owner)
        return cls(crew, job)

    def nodes(self, wanted: Sequence[str] = ()) -> list[str]:
        """The master is the first."""
        members = self.job.record.launch.hosts
        for host in wanted:
            if host not in members:
                summary = f"it is not a node of {self.job.record.settings.name}"
                raise Refusal(summary, f"The job has {name_some(members)}.", host=host)
        return [host for host in members if host in wanted or not wanted]

    def way_to(self, node: str) -> str:
        """The inventory's host that reaches this node."""
        host = self.job.login or node
        if host not in self.crew.hosts:
            remedy = "Give the inventory of the launch. To choose among the job's nodes, use exec_host and no --limit."
            raise Refusal("it is a node of the job, but not among the hosts", remedy, host=host)
        return host

    @property
    def warnings(self) -> list[str]:
        settings = self.job.record.settings
        gone = [words for words, had in (("secrets", settings.secret_env), ("job_setup", settings.setup)) if had]
        if self.job.state.active or not gone:
            return []
        return [f"The job has ended, so the command runs without its {' and '.join(gone)}."]

    def can_converse(self, node: str) -> bool:
        return self.crew.task(self.way_to(node)).connection.converses

    @contextlib.contextmanager
    def conversation(self, node: str) -> Iterator[Wire]:
        """A refusal inside this block gets the node's name."""
        task = self.crew.task(self.way_to(node))
        if not self.can_converse(node):
            remedy = "It takes the connection ssh or local, with no become or with sudo that needs no terminal."
            raise Refusal("this host's connection cannot carry a conversation", remedy, host=task.host)
        with TURN:
            pipes = task.connection.open(lambda: task.remote.perform(Converse(task.target, task.owner, node)))
        try:
            yield Wire(pipes.source, pipes.sink)
        except Refusal as refusal:
            raise Refusal.of(replace(refusal.cause, host=refusal.cause.host or node)) from None
        finally:
            pipes.close()


def command_of(task: Task) -> tuple[str, ...]:
    argv: tuple[str, ...] | None = task.variables.read("exec_command")
    if not argv:
        raise Refusal("exec_command is not set", "Give the command to run, such as nvidia-smi.")
    return argv


def execute(crew: Crew) -> Verdict:
    command_of(crew.first)
    return gather(Inside.of(crew))


def gather(inside: Inside) -> Verdict:
    """Run the command on the nodes side by side, and merge their output once all have ended."""
    crew, job, first = inside.crew.anew(), inside.job, inside.crew.first
    nodes, argv = inside.nodes(first.variables.read("exec_host") or ()), command_of(first)
    ways = {node: inside.way_to(node) for node in nodes}
    if first.check_mode:
        return Verdict({**job.as_result(), "exec": []}, commands.describe_plan(argv, nodes), changed=True)
    seconds = first.variables.read("exec_timeout") or _GATHERING_SECONDS

    def run(task: Task) -> tuple[Ran, ...]:
        own = tuple(node for node in nodes if ways[node] == task.host)
        return task.remote.perform(Exec(task.target, task.owner, own, argv, seconds, not job.state.active))

    crew.on_stage("Waiting for the command to end")
    ran = {each.host: each for own in crew.ask(run, dict.fromkeys(ways.values())).values() for each in own}
    problems = {answer.host: str(replace(answer.problem, host=None)) for answer in crew.answers if answer.problem}
    groups = commands.merged([ran.get(node) or Ran(node, None, problem=problems[ways[node]]) for node in nodes])
    return Verdict(
        {**job.as_result(), "exec": groups},
        commands.describe(groups),
        commands.failures(groups),
        warnings=inside.warnings,
        changed=bool(ran),
    )
