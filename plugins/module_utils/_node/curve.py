"""The numbers that a pattern picks from a log, in memory that depends neither on its size nor on its lines."""

from __future__ import annotations

import codecs
import math
import re
from dataclasses import dataclass
from typing import IO, Optional, Sequence, Tuple

from . import metrics

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]")
_CHUNK = 256 << 10
_LONGEST_MATCH = 4096
_HUGE = 1e100


@dataclass(frozen=True)
class Point:
    """Neighbouring matches, as one."""

    count: int
    """Of the finite values, which the next four describe."""
    mean: float = 0
    low: float = 0
    high: float = 0
    last: float = 0
    broken: int = 0
    """NaN and infinite values."""
    step: Optional[float] = None
    """That of the last match."""

    def joined(self, later: Point) -> Point:
        sound = [point for point in (self, later) if point.count] or [later]
        count = self.count + later.count
        return Point(
            count,
            sum(point.mean * point.count for point in sound) / max(count, 1),
            min(point.low for point in sound),
            max(point.high for point in sound),
            sound[-1].last,
            self.broken + later.broken,
            self.step if later.step is None else later.step,
        )


def value_group(pattern: re.Pattern[str]) -> int:
    """The first named group that is not `step`, else the first unnamed one; 0 if there is none."""
    named = [number for name, number in pattern.groupindex.items() if name != "step"]
    unnamed = [number for number in range(1, pattern.groups + 1) if number != pattern.groupindex.get("step")]
    return min(named or unnamed or [0])


class Tracer:
    """Takes a log's text piece by piece, and keeps at most `most` points."""

    def __init__(self, pattern: str, most: int) -> None:
        self._pattern, self._most = re.compile(pattern, re.MULTILINE), most
        self._group, self._stride = value_group(self._pattern), 1
        self._text, self._start = "", 0
        self.points: list[Point] = []

    def feed(self, piece: str, *, ended: bool) -> None:
        text = self._text + piece
        text = _COLOUR.sub("", text) if "\x1b" in text else text
        # A line waits for its end and for what follows it. Of an endless one, only what a match may span does.
        settled = text.rfind("\n", 0, max(len(text) - 2 * metrics.NEAR, 0)) + 1
        cut = len(text) if ended else max(settled, len(text) - _LONGEST_MATCH)
        matches = list(self._pattern.finditer(text, self._start))
        while matches and matches[-1].start() >= cut:
            matches.pop()
        resume = max(cut, self._start, matches[-1].end() if matches else 0)
        kept = max(resume - metrics.NEAR, 0)
        self._text, self._start = text[kept:], resume - kept
        if self._pattern.pattern in (metrics.LOSS, metrics.EVAL_LOSS):
            matches = metrics.readings(matches, of_training=self._pattern.pattern == metrics.LOSS)
        self._take(matches)

    def _take(self, matches: Sequence[re.Match[str]]) -> None:
        done = 0
        while done < len(matches):
            points, stride = self.points, self._stride
            filled = (points[-1].count + points[-1].broken) if points else stride
            taken = matches[done : done + (stride - filled if filled < stride else stride)]
            done += len(taken)
            point = _point(taken, self._group)
            if point:
                points.append(points.pop().joined(point) if filled < stride else point)
            if len(points) > self._most:
                pairs = [first.joined(second) for first, second in zip(points[::2], points[1::2])]
                self.points, self._stride = pairs + points[2 * len(pairs) :], 2 * stride


@dataclass(frozen=True)
class Curves:
    values: Tuple[Point, ...] = ()
    evaluations: Tuple[Point, ...] = ()
    broken_gradients: Tuple[Point, ...] = ()
    """These two are read only beside the training loss."""


def trace(log: IO[bytes], size: int, pattern: str, most: int) -> Curves:
    """From the log's next `size` bytes; a running job's has no end to read to."""
    beside = (metrics.EVAL_LOSS, metrics.BROKEN_GRADIENT) if pattern == metrics.LOSS else ()
    tracers = [Tracer(pattern, most), *(Tracer(each, most // 4 + 2) for each in beside)]
    decoder, ended = codecs.getincrementaldecoder("utf-8")(errors="replace"), False
    while not ended:
        data = log.read(min(_CHUNK, size))
        size -= len(data)
        ended = not data
        text = decoder.decode(data, ended).replace("\r", "\n")
        for tracer in tracers:
            tracer.feed(text, ended=ended)
    return Curves(*(tuple(tracer.points) for tracer in tracers))


def _point(matches: Sequence[re.Match[str]], group: int) -> Point | None:
    try:
        numbers = [float(match[group]) for match in matches]
    except (ValueError, TypeError):
        numbers = [number for number in (_number(match[group]) for match in matches) if number is not None]
    if not numbers:
        return None
    sound, step = [number for number in numbers if -_HUGE < number < _HUGE], _step(matches[-1], group)
    if not sound:
        return Point(0, broken=len(numbers), step=step)
    mean = math.fsum(sound) / len(sound)
    return Point(len(sound), mean, min(sound), max(sound), sound[-1], len(numbers) - len(sound), step)


def _number(text: str | None) -> float | None:
    try:
        return float((text or "").replace(",", "").replace("nan.0", "nan").replace("inf.0", "inf"))
    except ValueError:
        return None


def _step(match: re.Match[str], group: int) -> float | None:
    """The pattern's own, else the one that the log gives."""
    if "step" in match.re.groupindex:
        step = _number(match["step"])
        return step if step is not None and -_HUGE < step < _HUGE else None
    return metrics.step_of(match, group)
