"""What the command prints, and with which exit status it ends."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from typing import TYPE_CHECKING, Any, TextIO

import click

from ansible_collections.muster.train.plugins.module_utils._job.model import Kind
from ansible_collections.muster.train.plugins.module_utils._job.terminal import printable
from ansible_collections.muster.train.plugins.plugin_utils._output.text import duration, table
from ansible_collections.muster.train.plugins.plugin_utils._output.verdict import Verdict

from ._questions import DISPLAYS
from ._spelling import reworded

if TYPE_CHECKING:
    from rich.table import Table

_QUIET_SECONDS, _QUIET_SECONDS_IN_A_PIPE = 1, 10
_STYLES = {
    "running": "green",
    "succeeded": "green",
    "free": "green",
    "healthy": "green",
    "slow": "yellow",
    "paused": "yellow",
    "hung": "red",
    "pending": "yellow",
    "failed": "red",
    "lost": "red",
}


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    REFUSED = 2
    INTERRUPTED = 130


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def has_colour(stream: TextIO) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR")


class _Spelling:
    """How this use of the command names a variable."""

    of: Callable[[str], str] = str


SPELLING = _Spelling()


def say(text: str, remedy: str = "") -> None:
    if text:
        click.echo(printable(reworded(text, SPELLING.of, remedy)))


def note(text: str, colour: str | None = None, remedy: str = "") -> None:
    if text:
        text = printable(reworded(text, SPELLING.of, remedy))
        click.secho(text, err=True, fg=colour if has_colour(sys.stderr) else None)


def conclude(verdict: Verdict) -> Status:
    """Say what has come of it, once."""
    for warning in verdict.warnings:
        note(f"Warning: {warning}", "yellow")
    if verdict.error and verdict.beside_error is not None:
        note(verdict.text, "red")
        return Status.REFUSED
    cause = verdict.job and verdict.job.cause
    say(verdict.text, cause.remedy if cause else "")
    if not (cause and verdict.error.endswith(str(cause))):
        note(verdict.error, "red", cause.remedy if cause else "")
    is_refused = cause and cause.kind is Kind.REFUSED
    return Status.DONE if not verdict.error else Status.REFUSED if is_refused else Status.FAILED


def dump(result: Any, stream: TextIO) -> None:
    click.echo(json.dumps(result, indent=2), stream)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A pipe gets every cell whole."""
    if not is_terminal(sys.stdout):
        click.echo(printable(table(header, rows)))
        return
    from rich.console import Console  # noqa: PLC0415 - a script does not pay for it

    Console().print(fitted(header, rows))


def fitted(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """On a narrow terminal the columns at the right go first, and a long last one wraps."""
    from rich import get_console  # noqa: PLC0415 - as above
    from rich.table import Table  # noqa: PLC0415
    from rich.text import Text  # noqa: PLC0415

    cells = [["-" if cell in (None, "") else printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(header, *cells, strict=True)]
    widths[-1], shown = min(widths[-1], 20), list(range(len(header)))
    while len(shown) > 2 and sum(widths[at] for at in shown) > get_console().width:
        shown.pop(-2)
    drawn = Table(box=None, pad_edge=False)
    for at in shown:
        drawn.add_column(header[at], no_wrap=at != shown[-1], overflow="ellipsis" if at != shown[-1] else "fold")
    for row in cells:
        drawn.add_row(*(Text(row[at], _STYLES.get(row[at].partition(" (")[0], "")) for at in shown))
    return drawn


class _Stage:
    """What the command is busy with, in words."""

    text = "Asking the nodes"

    def set(self, text: str) -> None:
        self.text = text


STAGE = _Stage()


@contextlib.contextmanager
def busy() -> Iterator[None]:
    """Shows what takes long: on a terminal in one line that then goes, and in a pipe in a line for each step."""
    done, began = threading.Event(), time.monotonic()

    def spin() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        from rich.console import Console  # noqa: PLC0415 - as above
        from rich.text import Text  # noqa: PLC0415

        status = Console(stderr=True).status("")
        with DISPLAYS.shown(status):
            while True:
                status.update(Text(f"{STAGE.text} ({duration(time.monotonic() - began)})"))
                if done.wait(0.2):
                    return

    def tell() -> None:
        said = ""
        while not done.wait(_QUIET_SECONDS_IN_A_PIPE):
            if STAGE.text != said:
                note(said := STAGE.text)

    thread = threading.Thread(target=spin if is_terminal(sys.stderr) else tell, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
