"""The verbs that go into a job."""

from __future__ import annotations

import re
from collections.abc import Sequence

import click

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Verdict

from .. import _flags
from .base import CHECK, NAME, Call, verb

_HOST = click.option("--host", help="Default: the master.")
_PORTS = re.compile(r"(?:([0-9]{1,5}):)?([0-9]{1,5})")


class _WithCommand(_flags.Command):
    """The words after `--` are a command. click would take the first of them for an argument that was left out."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.params["argv"] = tuple(args[end + 1 :])
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND" if self.name == "exec" else "[-- COMMAND]"]


@verb("exec_host", "exec_timeout", "job_force", rare=["job_owner"], kind=_WithCommand)
@NAME
@CHECK
def exec(call: Call, name: str | None, argv: Sequence[str]) -> Verdict:  # noqa: A001 - the verb's name
    """Run a command on a job's nodes, in its folder, environment and container.

    Equal output is shown once. On a single node, the command gets this one's input and output.

    \b
        muster exec run1 -- nvidia-smi -L
        muster exec run1 --host node2 -- tail -f @{MUSTER_OUTPUT}/eval.txt
    """
    from .. import _inside  # noqa: PLC0415 - only these verbs pay for it

    if not argv:
        raise Refusal("no command was given", "Put it after --, as in: muster exec -- nvidia-smi")
    call.on_interrupt = "The command was ended. The job is not affected."
    play = call.about(name)
    return _inside.execute(play.on(exec_command=play.session.untemplated(argv)), as_json=call.as_json)


@verb("job_force", rare=["job_owner"], reports=False)
@NAME
@_HOST
def shell(call: Call, name: str | None, host: str | None) -> Verdict:
    """Open a shell on a job's node, in its folder, environment and container.

    \b
        muster shell run1 --host node2
    """
    from .. import _inside  # noqa: PLC0415 - as above

    return _inside.shell(call.about(name), host)


@verb("job_force", rare=["job_owner"], reports=False)
@NAME
@click.option("--rank", type=click.IntRange(0), help="Default: the first that waits.")
def debug(call: Call, name: str | None, rank: int | None) -> Verdict:
    """Attach to a rank that waits at a breakpoint.

    \b
        muster debug run1 --rank 1
    """
    from .. import _inside  # noqa: PLC0415 - as above

    call.on_interrupt = "Detached. A rank at a breakpoint still waits."
    return _inside.debug(call.about(name), rank)


@verb("job_force", rare=["job_owner"], reports=False, kind=_WithCommand)
@NAME
@click.argument("ports", metavar="[LOCAL:]PORT", required=False)
@_HOST
def forward(call: Call, name: str | None, ports: str | None, host: str | None, argv: Sequence[str]) -> Verdict:
    """Make a port of a job's node reachable on this machine's loopback, until Ctrl-C.

    A command after -- runs there meanwhile, as with exec.

    \b
        muster forward run1 8888
        muster forward run1 16006:6006 -- tensorboard --logdir @{MUSTER_OUTPUT}
    """
    from .. import _inside  # noqa: PLC0415 - as above

    name, ports = (name, ports) if ports else (None, name)
    found = _PORTS.fullmatch(ports or "")
    local, port = (int(found[1] or found[2]), int(found[2])) if found else (0, 0)
    if not 0 < port < 65536 or local >= 65536:
        raise Refusal(
            f"{ports!r} is not a port" if ports else "no port was given", "Give PORT or LOCAL:PORT, such as 6006."
        )
    return _inside.forward(call.about(name), host, local, port, argv)
