"""The verbs, with their arguments and help."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TextIO

import click

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._job.result import refused_result
from ansible_collections.muster.train.plugins.plugin_utils._ansible.session import Session
from ansible_collections.muster.train.plugins.plugin_utils._flows import manage
from ansible_collections.muster.train.plugins.plugin_utils._flows.crew import Crew
from ansible_collections.muster.train.plugins.plugin_utils._output.result_file import write_result
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Verdict
from ansible_collections.muster.train.plugins.plugin_utils._variables import convert
from ansible_collections.muster.train.plugins.plugin_utils._variables.definitions import read_by

from . import _console, _flags, _launching, _managing, _overview, _project
from ._console import Status
from ._play import Play, hang_up
from ._questions import ssh_environment

_FINDING = ("job_hosts", "job_state_dir", "job_result_file")
_OF_A_LAUNCH = tuple(name for each in _launching.ENGINES for name in read_by(each) if name != "job_wait")
_PATIENCE = click.option(
    "--timeout",
    "patience",
    type=click.FloatRange(0, min_open=True),
    default=5,
    show_default=True,
    help="Seconds after which a node counts as unreachable.",
)
_CHECK = click.option("--check", is_flag=True, help="Change nothing, and show what would be done.")


def _job_names(ctx: click.Context, _argument: click.Parameter, begun: str) -> list[str]:
    """For the shell's completion."""
    with contextlib.suppress(Refusal):
        names = _overview.names(_begin(dict(ctx.params)).about(None), patience=5)
        return [name for name in names if name.startswith(begun)]
    return []


_NAME = click.argument("name", required=False, shell_complete=_job_names)
_NAMES = click.argument("names", nargs=-1, shell_complete=_job_names)


@dataclass
class Call:
    """One use of the command."""

    play: Play
    finding: list[str]
    """The options that a later verb needs to find the job."""
    on_interrupt: str = ""
    as_json: bool = False

    def about(self, name: str | None, hosts: Sequence[str] | None = None) -> Play:
        """Without a name, the job is that of the job file, or is named after the folder."""
        play = self.play.on(self.play.hosts_in() if hosts is None else hosts)
        name = name or play.variables.read("job_name") or _project.default_name()
        try:
            return play.on(job_name=convert.job_name(name))
        except ValueError as error:
            raise Refusal(f"{name!r} is not the name of a job", f"It must be {error}.") from None

    def each(self, names: Sequence[str], flow: Callable[[Crew], Verdict]) -> Iterator[Verdict]:
        for play in [self.about(name) for name in dict.fromkeys(names or [""])]:
            with _console.busy():
                verdict = flow(play.crew())
            yield verdict


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="muster-train")
def muster() -> None:
    """Start, watch and stop training jobs on your own nodes.

    \b
        muster init node1 node2
        muster run -- train.py --lr 3e-4

    The exit status is 0 when all went well, 1 when a job or a check did not succeed, 2 for a refusal or a mistake, and
    130 after Ctrl-C.
    """


Body = Callable[..., Verdict | Iterable[Verdict]]


def verb(
    *common: str, rare: Sequence[str] = (), reports: bool = True, **settings: Any
) -> Callable[[Body], click.Command]:
    """A verb with a flag for each of these variables."""

    def declare(body: Body) -> click.Command:
        @functools.wraps(body)
        def callback(**given: Any) -> None:
            as_json = sys.stdout if given.pop("as_json", False) else None
            with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
                try:
                    sys.exit(_perform(body, given, as_json))
                finally:
                    hang_up()

        command = muster.command(context_settings=settings)(callback)
        command.params += [
            *_flags.for_variables(body.__name__, [*rare, *_FINDING], common),
            *_flags.shared(reports=reports),
        ]
        return command

    return declare


def _perform(body: Body, given: dict[str, Any], as_json: TextIO | None) -> Status:
    call, results, status = None, [], Status.DONE
    try:
        call = _begin(given)
        call.as_json = as_json is not None
        outcome = body(call, **given)
        for verdict in [outcome] if isinstance(outcome, Verdict) else outcome:
            status = max(status, _console.conclude(verdict))
            results.append(verdict.result)
        write_result(call.play.on(call.play.hosts_in()).variables, _as_one(results))
    except Refusal as refusal:
        _console.note(f"{refusal}\n{refusal.cause.detail}".rstrip(), "red")
        status, results = Status.REFUSED, [refused_result("", None, refusal.cause)]
    except KeyboardInterrupt:
        _console.note(f"\n{call.on_interrupt if call else ''}".rstrip())
        return Status.INTERRUPTED
    if as_json:
        _console.dump(_as_one(results), as_json)
    return status


def _as_one(results: list[dict[str, Any]]) -> dict[str, Any]:
    return results[0] if len(results) == 1 else {"jobs": results}


def _begin(given: dict[str, Any]) -> Call:
    """Takes the options that are not the verb's own out of `given`."""
    inventories, job, extra = given.pop("inventory") or (), given.pop("job"), given.pop("extra") or ()
    options, (flags, added) = _flags.for_ansible(given), _flags.variables(given)
    for name in [name for name in given if _flags.is_variable(name)]:
        del given[name]
    flags |= {"job_command": command} if (command := given.pop("command", ())) else {}
    flags |= {"muster_engine": engine} if (engine := given.pop("engine", None)) else {}
    session = Session([*options, *_project.ansible_options(inventories, job, extra, flags)])
    session.askpass = ssh_environment
    finding = [word for each in inventories for word in ("-i", each)] + (["-j", job] if job else [])
    needed = ("job_hosts", "job_state_dir", "job_owner")
    finding += [word for name in needed if name in flags for word in ("-e", f"{name}={flags[name]}")]
    finding += [word for each in extra if each.startswith(("@", *needed)) for word in ("-e", each)]
    return Call(Play(session, added, given.pop("check", False)), finding)


@muster.command()
@click.argument("hosts", nargs=-1)
@click.option("--venv", help="The environment that has torch on the nodes.")
@click.option("--slurm", is_flag=True, help="The host is a Slurm login node.")
def init(hosts: Sequence[str], venv: str | None, slurm: bool) -> None:
    """Write a job.yml and an inventory.yml.

    The first host is the master. Without hosts, jobs run on this machine.

    \b
        muster init node1 ada@node2:2222 'gpu[01:16]' --venv /opt/venv
    """
    try:
        _console.say("\n".join([*_project.create(hosts, venv, slurm=slurm), "Next: muster run -- train.py"]))
    except (Refusal, OSError) as error:
        _console.note(str(error), "red")
        sys.exit(Status.REFUSED)


@verb(
    *("job_name", "job_replace", "job_hosts", "job_gpus", "job_procs_per_node", "job_venv", "job_image", "job_env"),
    *("job_secret_env", "job_output_dir", "job_max_restarts", "job_launcher"),
    *("job_nodes", "job_gpus_per_node", "job_queue", "job_after", "job_sweep", "job_self_heal"),
    rare=(*_OF_A_LAUNCH, "wait_timeout", "logs_dest"),
    allow_interspersed_args=False,
)
@click.argument("command", nargs=-1)
@click.option("-d", "--detach", is_flag=True, help="Return once the job has started.")
@click.option(
    "--engine", type=click.Choice(_launching.ENGINES, case_sensitive=False), help="Default: by the variables."
)
@_CHECK
def run(call: Call, detach: bool) -> Verdict:
    """Launch a job, and follow it to its end.

    Ctrl-C leaves the job running. Every variable has a flag: job_stall_timeout is --stall-timeout.

    \b
        muster run --name run1 --max-restarts 3 -- train.py --lr 3e-4
        muster run -d --sbatch-nodes 4 --sbatch-gpus-per-node 8 -- train.py
    """
    engine = _launching.engine_of(call.play)
    launch = _launching.Launch(
        _launching.with_source(call.about(None, _launching.hosts_of(call.play, engine))), call.finding
    )
    call.on_interrupt = f"Detached. If the job has started, it runs on.\n{launch.hint()}"
    return launch.run(engine, detach=detach)


@verb(rare=["status_limit"])
@click.option("-a", "--all", "everything", is_flag=True, help="Also those that have ended.")
@_PATIENCE
def ps(call: Call, everything: bool, patience: float) -> Verdict:
    """List the jobs that run or wait.

    \b
        muster ps --all --json
    """
    return _overview.ps(call.about(None), patience, everything=everything)


@verb()
@_PATIENCE
def nodes(call: Call, patience: float) -> Verdict:
    """Show each node's GPUs, and who holds them.

    \b
        muster nodes --limit 'gpu*'
    """
    return _overview.nodes(call.about(None), patience)


@verb()
@click.option("--interval", type=click.FloatRange(0.5), default=2, show_default=True, help="Seconds between views.")
@_PATIENCE
def top(call: Call, patience: float, interval: float) -> Verdict:
    """Show jobs and GPUs live.

    \b
        muster top --interval 5
    """
    return _overview.top(call.about(None), patience, None if call.as_json else interval)


@verb()
@_NAME
def status(call: Call, name: str | None) -> Verdict:
    """Show a job's nodes, attempts and progress.

    \b
        muster status run1
    """
    return manage.status(call.about(name).crew())


@verb()
@_NAME
def diagnose(call: Call, name: str | None) -> Verdict:
    """Name the rank that is hung or slow, and show where each rank is.

    \b
        muster diagnose run1
    """
    return manage.diagnose(call.about(name).crew())


@verb("logs_lines", "logs_rank", "logs_host", "logs_attempt", "logs_times", "logs_dest", reports=False)
@_NAME
@click.option("-f", "--follow", is_flag=True, help="Go on until the job has ended.")
def logs(call: Call, name: str | None, follow: bool) -> Verdict:
    """Show the output of a job's ranks.

    \b
        muster logs -f --rank 0 run1
    """
    return _managing.logs(call.about(name), follow=follow)


@verb("wait_timeout")
@_NAME
def wait(call: Call, name: str | None) -> Verdict:
    """Follow a job to its end, and fail unless it succeeded.

    \b
        muster wait run1 && muster fetch run1
    """
    return _managing.wait(call.about(name))


@verb("job_force", rare=["job_owner"])
@_NAMES
@_CHECK
def stop(call: Call, names: Sequence[str]) -> Iterable[Verdict]:
    """Stop jobs for good.

    \b
        muster stop run1 run2
    """
    call.on_interrupt = "A stop that has reached a node holds. muster ps shows what still runs."
    return call.each(names, manage.stop)


@verb("job_force", rare=["job_owner"])
@_NAMES
@_CHECK
def clean(call: Call, names: Sequence[str]) -> Iterable[Verdict]:
    """Remove ended jobs' records, logs and source. Their output stays.

    \b
        muster clean run1 run2
    """
    return call.each(names, manage.clean)


@verb("job_force", "job_secret_env", "job_queue", "heal_max", "heal_allow")
@_NAME
@_CHECK
def heal(call: Call, name: str | None) -> Verdict:
    """Start a lost or failed job again, with spares for dead nodes, or offer nodes to one that heals itself.

    \b
        muster heal run1 --secret-env HF_TOKEN
    """
    launch = _launching.Launch(call.about(name), call.finding)
    call.on_interrupt = f"Detached. If the job has started, it runs on.\n{launch.hint()}"
    return launch.heal()


@verb("report_file", "report_pattern")
@_NAMES
def report(call: Call, names: Sequence[str]) -> Verdict:
    """Write one HTML page about a job, or one that compares several.

    \b
        muster report run1 run2 -o runs.html
    """
    from ansible_collections.muster.train.plugins.plugin_utils._flows import report as flows  # noqa: PLC0415 - only a report pays for it

    crews = [call.about(name).on(report_to_node=False).crew() for name in dict.fromkeys(names or [""])]
    return flows.compare(crews) if crews[1:] else flows.report(crews[0])


@verb("fetch_dest")
@_NAME
@click.argument("path", required=False)
def fetch(call: Call, name: str | None, path: str | None) -> Verdict:
    """Copy PATH, or all, from a job's output folder to this machine.

    \b
        muster fetch run1 checkpoint-500 -o results
    """
    call.on_interrupt = "The same command goes on where this one stopped."
    play = call.about(name)
    return _managing.fetch(play.on(fetch_path=play.session.untemplated(path)) if path else play)


@verb("preflight_all_reduce", "job_venv", "job_hosts", "job_gpus", rare=_flags.of_role("preflight"))
def preflight(call: Call) -> Verdict:
    """Check the nodes as a launch would meet them, and name the odd one.

    \b
        muster preflight --all-reduce
    """
    from ansible_collections.muster.train.plugins.plugin_utils._flows import preflight as flows  # noqa: PLC0415 - only this verb pays for it

    with _console.busy():
        verdict = flows.preflight(call.about(None, call.play.hosts_in(["master", "workers"], always=False)).crew())
    return replace(verdict, error=verdict.error and "The nodes are not ready.")
