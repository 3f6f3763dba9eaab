"""`exec`, `shell`, `debug` and `forward`: this machine's streams and ports, joined to a job's node."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import socket
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import click

from ansible_collections.muster.train.plugins.module_utils._inside import caller, tunnel
from ansible_collections.muster.train.plugins.module_utils._inside.wire import CHUNK, Wire, in_background, write_all
from ansible_collections.muster.train.plugins.module_utils._job.health import Condition
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal, State
from ansible_collections.muster.train.plugins.module_utils._job.terminal import printable
from ansible_collections.muster.train.plugins.plugin_utils._ansible.threads import in_thread, received
from ansible_collections.muster.train.plugins.plugin_utils._flows.inside import Inside, command_of, gather
from ansible_collections.muster.train.plugins.plugin_utils._output import commands
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Verdict

from . import _console
from ._play import Play

_COMPLAINT_SECONDS = 10
_NEWS_SECONDS = 5
"""How long the master's record may take to show a pause that the log has shown."""


def _read_input() -> bytes:
    return os.read(0, CHUNK)


def _enter(play: Play) -> Inside:
    with _console.busy():
        return Inside.of(play.crew())


def execute(play: Play, *, as_json: bool) -> Verdict:
    """One node's command gets this one's streams. The output of several is merged at their end."""
    argv, inside = command_of(play.crew().first), _enter(play)
    node, *others = inside.nodes(play.variables.read("exec_host") or ())
    if not (others or as_json or play.check_mode) and inside.can_converse(node):
        return _run(inside, node, argv=argv, seconds=play.variables.read("exec_timeout"))
    with _console.busy():
        verdict = gather(inside)
    if play.check_mode:
        return verdict
    for group in verdict.result["exec"]:
        click.secho(commands.heading(group), dim=_console.has_colour(sys.stdout) or None)
        for stream in ("stdout", "stderr"):
            if group[stream]:
                click.echo(printable(group[stream]).removesuffix("\n"), err=stream == "stderr")
    return replace(verdict, text="")


def shell(play: Play, host: str | None) -> Verdict:
    inside = _enter(play)
    node = inside.nodes([host] if host else ())[0]
    if not (os.isatty(0) and os.isatty(1)):
        return _run(inside, node, argv=[], host=node)
    return _run(inside, node, argv=[], host=node, terminal={"kind": os.environ.get("TERM", "dumb"), "size": _size()})


def _run(inside: Inside, node: str, read: Callable[[], bytes] = _read_input, **request: Any) -> Verdict:
    for warning in inside.warnings:
        _console.note(warning, "yellow")
    with inside.conversation(node) as wire:
        caller.begin(wire, has_ended=not inside.job.state.active, **request)
        with _raw_terminal(wire) if "terminal" in request else contextlib.nullcontext():
            ending = _relay(wire, read)
    return Verdict(inside.job.as_result(), "", ending.problem and f"{node}: {ending.problem}")


def _relay(wire: Wire, read: Callable[[], bytes]) -> caller.Ending:
    # A read from the background would stop this process. It fails instead, which ends the input.
    signal.signal(signal.SIGTTIN, signal.SIG_IGN)
    return caller.relay(wire, read, partial(write_all, 1), partial(write_all, 2))


def _size() -> tuple[int, int]:
    return termios.tcgetwinsize(1)


@contextlib.contextmanager
def _raw_terminal(wire: Wire) -> Iterator[None]:
    """Every key goes to the node, Ctrl-C too."""
    modes = termios.tcgetattr(0)
    signal.signal(signal.SIGWINCH, lambda *_arguments: in_background(partial(wire.send, size=_size())))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, modes)
        signal.signal(signal.SIGWINCH, signal.SIG_DFL)


def debug(play: Play, rank: int | None) -> Verdict:
    inside, node, rank = _paused(play, rank)
    with inside.conversation(node) as wire:
        caller.begin(wire, rank=rank)
        _console.note(
            f"Attached to rank {rank} on {node}. c lets it run on, q ends the job, and Ctrl-D leaves it waiting."
        )
        _relay(wire, _read_input)
    return Verdict(inside.job.as_result(), "")


def _paused(play: Play, rank: int | None) -> tuple[Inside, str, int]:
    """The job, and the node and number of that rank, or else of the first that waits. A person may wait for one."""
    deadline, who = time.monotonic() + _NEWS_SECONDS, "no rank" if rank is None else f"no rank {rank}"
    inside = _enter(play)
    with _console.busy():
        while True:
            job, name = inside.job, inside.job.record.settings.name
            waiting = job.health.suspects if job.health.verdict is Condition.PAUSED else ()
            # A status names only the first ranks that wait, and of a program's own workers only those that do.
            hosts = {number: node.host for node in job.nodes for number in node.ranks if number == rank}
            hosts.update((each.rank, each.host) for each in waiting if rank in (None, each.rank))
            is_late = time.monotonic() > deadline and not (os.isatty(0) and not waiting)
            if not job.state.active:
                raise Refusal(f"the job {name} has ended", "Launch it again with the breakpoint.")
            if hosts and job.state is State.RUNNING and (waiting or is_late):
                return inside, hosts[min(hosts)], min(hosts)
            if is_late:
                raise Refusal(f"{who} of {name} waits at a breakpoint", "The job's output says when one does.")
            _console.STAGE.set("Waiting for a rank to reach a breakpoint")
            time.sleep(1)
            inside = Inside.of(play.crew())


def forward(play: Play, host: str | None, local: int, port: int, argv: Sequence[str]) -> Verdict:
    """Until Ctrl-C, or until the command has ended."""
    inside = _enter(play)
    node, ends = inside.nodes([host] if host else ())[0], queue.Queue[Any]()
    with inside.conversation(node) as wire, contextlib.ExitStack() as held, contextlib.suppress(KeyboardInterrupt):
        there = caller.begin(wire, port=port)
        if argv and there["is_taken"]:  # TensorBoard and Jupyter would move on to the next port, and show another's
            raise Refusal(f"port {port} is already in use", "Give your server another, or leave the command out.")
        # A listener on the node's own port would take it from the server, and pass each connection to itself.
        is_direct = local == port and there["loopback"] == tunnel.this_loopback()
        if is_direct:
            _console.say(f"http://127.0.0.1:{port} is port {port} of {node}, which is this machine.")
        else:
            listener = held.enter_context(_listen(local, port))
            _console.say(f"http://127.0.0.1:{listener.getsockname()[1]} is port {port} of {node}, until Ctrl-C.")
            in_thread(partial(tunnel.offer_port, wire, listener, _Complaints(node, port).tell), ends)
        if argv:
            return _run(inside, node, bytes, argv=argv)
        if not is_direct:
            return Verdict(inside.job.as_result(), "", f"{node}: {received(ends) or 'the connection was lost'}.")
    return Verdict(inside.job.as_result(), "")


def _listen(local: int, port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", local))
    except OSError as error:
        summary = f"port {local} of this machine cannot be used: {os.strerror(error.errno or 0)}"
        remedy = f"Name another as LOCAL:{port}, or 0:{port} for any that is free."
        raise Refusal(summary, remedy, host="localhost") from None


class _Complaints:
    """A browser tries many times at once."""

    def __init__(self, node: str, port: int) -> None:
        self._words, self._quiet_until = f"{node}: port {port} does not answer", 0.0

    def tell(self, why: str) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _COMPLAINT_SECONDS
            _console.note(f"{self._words} ({why}). Start the server there, or choose its node with --host.", "yellow")
