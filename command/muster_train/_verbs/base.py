"""What all verbs share: the group, the common arguments, and the way from flags to a verdict and an exit status."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import click

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._job.result import refused_result
from ansible_collections.muster.train.plugins.plugin_utils._ansible.session import Session
from ansible_collections.muster.train.plugins.plugin_utils._flows.crew import Crew
from ansible_collections.muster.train.plugins.plugin_utils._output.result_file import write_result
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Verdict
from ansible_collections.muster.train.plugins.plugin_utils._variables import convert

from .. import _console, _flags, _overview, _project
from .._console import Status
from .._play import Play, hang_up
from .._questions import ssh_environment

_FINDING = ("job_hosts", "job_state_dir", "job_result_file")
PATIENCE = click.option(
    "--timeout",
    "patience",
    type=click.FloatRange(0, min_open=True),
    default=5,
    show_default=True,
    help="Seconds after which a node counts as unreachable.",
)
CHECK = click.option("--check", is_flag=True, help="Change nothing, and show what would be done.")


def _job_names(ctx: click.Context, _argument: click.Parameter, begun: str) -> list[str]:
    """For the shell's completion."""
    with contextlib.suppress(Refusal):
        names = _overview.names(_begin(dict(ctx.params)).about(None), patience=5)
        return [name for name in names if name.startswith(begun)]
    return []


NAME = click.argument("name", required=False, shell_complete=_job_names)
NAMES = click.argument("names", nargs=-1, shell_complete=_job_names)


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
    *common: str,
    rare: Sequence[str] = (),
    reports: bool = True,
    kind: type[click.Command] = _flags.Command,
    **settings: Any,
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

        command = muster.command(cls=kind, context_settings=settings)(callback)
        command.params += [
            *_flags.for_variables(body.__name__, [*rare, *_FINDING], common),
            *_flags.shared(reports=reports),
        ]
        return command

    return declare


def _perform(body: Body, given: dict[str, Any], as_json: TextIO | None) -> Status:
    call, results, status = None, [], Status.DONE
    try:
        flags = _flags.by_variable(muster.commands["run"], click.get_current_context().command)
        typed = {name for name, value in given.items() if value not in (None, ())}
        typed |= {"job_command"} if "command" in typed else set()
        _console.SPELLING.of = lambda name: flags.get(name, name) if name in typed or not _is_set(call, name) else name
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


def _is_set(call: Call | None, variable: str) -> bool:
    """Whether the user has written it as a variable: in the job file, after -e or in the inventory."""
    if call and _flags.is_variable(variable):
        with contextlib.suppress(Refusal):
            return variable in call.play.session.variables(next(iter(call.play.hosts_in()), None))
    return False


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
    session.askpass = ssh_environment()
    finding = [word for each in inventories for word in ("-i", each)] + (["-j", job] if job else [])
    needed = ("job_hosts", "job_state_dir", "job_owner")
    finding += [word for name in needed if name in flags for word in ("-e", f"{name}={flags[name]}")]
    finding += [word for each in extra if each.startswith(("@", *needed)) for word in ("-e", each)]
    return Call(Play(session, added, given.pop("check", False)), finding)
