"""The numbers that a pattern picks from a log, in memory that depends neither on its size nor on its lines.

The first pass sums up each span of the log. That tells how many numbers make one point. The second pass reads again
only the spans in which a point ends.
"""

from __future__ import annotations

import math
import mmap
import re
import struct
from dataclasses import dataclass, replace
from typing import IO, Optional, Sequence, Tuple

from . import metrics
from .blocks import Block, Blocks, text_of

_HUGE = 1e100
_MOST_SPANS = 16384
_SUMMARY = struct.Struct("qddddq")
_TRIES_FOR_A_STEP = 8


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

    @classmethod
    def of(cls, numbers: Sequence[float]) -> Point:
        sound, total = numbers, sum(numbers)
        low, high = min(numbers, default=0), max(numbers, default=0)
        if math.isnan(total) or not -_HUGE < low <= high < _HUGE:
            sound = [number for number in numbers if -_HUGE < number < _HUGE]
            total, low, high = sum(sound), min(sound, default=0), max(sound, default=0)
        if not sound:
            return cls(0, broken=len(numbers))
        return cls(len(sound), total / len(sound), low, high, sound[-1], len(numbers) - len(sound))

    @property
    def size(self) -> int:
        return self.count + self.broken

    def joined(self, later: Point) -> Point:
        if not self.size:
            return later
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


class _Series:
    """One pattern's numbers."""

    def __init__(self, pattern: str, most: int, spans: int) -> None:
        self._pattern, self._most = re.compile(pattern, re.MULTILINE), most
        self._group = value_group(self._pattern)
        self._summaries = mmap.mmap(-1, _SUMMARY.size * (spans + 1))
        """Of each span, in memory that forks share."""

    def add(self, span: int, block: Block, text: str) -> None:
        """`text` is the block's own."""
        figures = metrics.plain_figures(self._pattern, text) if block.has_whole_lines else None
        numbers = _numbers([match[self._group] for match in self._matches(block, text)] if figures is None else figures)
        if numbers:
            point = self._summary(span).joined(Point.of(numbers))
            fields = point.count, point.mean, point.low, point.high, point.last, point.broken
            _SUMMARY.pack_into(self._summaries, _SUMMARY.size * span, *fields)

    def points(self, blocks: Blocks, spans: Sequence[range]) -> tuple[Point, ...]:
        """Each has the same power of two of the numbers, except the last."""
        sizes = [each[0] + each[-1] for each in _SUMMARY.iter_unpack(self._summaries)]
        left, stride = sum(sizes), 1
        while left > stride * self._most:
            stride *= 2
        points = [Point(0)]
        for number, (span, size) in enumerate(zip(spans, sizes)):
            left -= size
            if size and left and points[-1].size + size < stride:
                points[-1] = points[-1].joined(self._summary(number))
            elif size:
                for block in map(blocks.read, span):
                    self._extend(points, self._matches(block, text_of(block.own)), stride)
        return tuple(point for point in points if point.size)

    def _summary(self, span: int) -> Point:
        return Point(*_SUMMARY.unpack_from(self._summaries, _SUMMARY.size * span))

    def _matches(self, block: Block, text: str) -> list[re.Match[str]]:
        """Those that start in the block."""
        before = text_of(block.before)
        matches = list(self._pattern.finditer(before + text + text_of(block.after)))
        if self._pattern.pattern in (metrics.LOSS, metrics.EVAL_LOSS):
            matches = metrics.readings(matches, of_training=self._pattern.pattern == metrics.LOSS)
        start, end = len(before), len(before) + len(text)
        return [match for match in matches if start <= match.start() < end]

    def _extend(self, points: list[Point], matches: list[re.Match[str]], stride: int) -> None:
        numbers = _numbers([match[self._group] for match in matches])
        if len(numbers) < len(matches):
            matches = [match for match in matches if _number(match[self._group]) is not None]
        start = 0
        while start < len(numbers):
            end = start + stride - points[-1].size
            steps = (_step(match, self._group) for match in reversed(matches[start:end][-_TRIES_FOR_A_STEP:]))
            step = next((step for step in steps if step is not None), None)
            points[-1], start = points[-1].joined(replace(Point.of(numbers[start:end]), step=step)), end
            if points[-1].size == stride:
                points.append(Point(0))


@dataclass(frozen=True)
class Curves:
    values: Tuple[Point, ...] = ()
    evaluations: Tuple[Point, ...] = ()
    broken_gradients: Tuple[Point, ...] = ()
    """These two are read only beside the training loss."""


def trace(log: IO[bytes], size: int, pattern: str, most: int) -> Curves:
    """From the log's next `size` bytes; a running job's has no end to read to."""
    beside = (metrics.EVAL_LOSS, metrics.BROKEN_GRADIENT) if pattern == metrics.LOSS else ()
    blocks = Blocks(log, size)
    length = blocks.count // _MOST_SPANS + 1
    spans = [range(first, min(first + length, blocks.count)) for first in range(0, blocks.count, length)]
    series = [_Series(pattern, most, len(spans)), *(_Series(each, most // 4 + 2, len(spans)) for each in beside)]

    def sum_up(span: int) -> None:
        for block in map(blocks.read, spans[span]):
            text = text_of(block.own)
            for each in series:
                each.add(span, block, text)

    blocks.share_out(len(spans), sum_up)
    return Curves(*(each.points(blocks, spans) for each in series))


def _numbers(texts: Sequence[str]) -> list[float]:
    try:
        return list(map(float, texts))
    except (ValueError, TypeError):
        return [number for number in map(_number, texts) if number is not None]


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
