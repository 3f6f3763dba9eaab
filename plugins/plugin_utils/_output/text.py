"""Plain text for a terminal."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Sequence

from ...module_utils._job.record import Progress


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(header), *(["-" if cell in (None, "") else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def indent(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())


def duration(seconds: float) -> str:
    minutes, second = divmod(max(round(seconds), 0), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}h{minute:02}m" if hours else f"{minute}m{second:02}s" if minute else f"{second}s"


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def span(numbers: Sequence[int]) -> str:
    if len(numbers) > 1 and list(numbers) == list(range(numbers[0], numbers[-1] + 1)):
        return f"{numbers[0]}-{numbers[-1]}"
    return ",".join(map(str, numbers))


def spans(numbers: Iterable[int]) -> str:
    """Such as `0,2-5`."""
    runs = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    return ",".join(span([number for _place, number in run]) for _gap, run in runs)


def shown_loss(progress: Progress) -> str | None:
    """For a table's cell."""
    if "loss" in progress.non_finite:
        return "NaN"
    return None if progress.loss is None else f"{progress.loss:.4g}"
