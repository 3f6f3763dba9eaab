"""The numbers that a pattern picks from a log, in memory that depends neither on its size nor on its lines."""

from __future__ import annotations

import codecs
import math
import re
from dataclasses import dataclass
from typing import IO, Iterator, Optional, Sequence

_NUMBER = r"[-+]?(?:(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,3})?|(?i:nan|inf)\b)"
# The look-behinds follow the word, since a pattern that starts with plain letters is searched for much faster.
# The rest of the line is passed over, so that of several losses in one line the first counts.
LOSS = (
    r"[Ll]oss(?<![a-z]loss)(?<!val.loss)(?<!test.loss)(?<!valid.loss)(?<!validation.loss)(?<!final.loss)"
    rf"""['"]?[ \t:=]{{1,8}}['"]?(?P<loss>{_NUMBER})(?:[^\n]{{0,500}}\n)?"""
)
_STEP = re.compile(r"""(?i)(?<![a-z/])(?:step|iter|iteration)['"]?[ \t:=\[]{1,12}([0-9]{1,15})""")
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,30}[A-Za-z]")
_CHUNK = 256 << 10
_LONGEST_MATCH = 4096
_NEAR = 300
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


def trace(log: IO[bytes], size: int, pattern: str, most: int) -> tuple[Point, ...]:
    """At most `most` points from the log's first `size` bytes; a running job's has no end to read to."""
    compiled = re.compile(pattern, re.MULTILINE)
    group, stride = value_group(compiled), 1
    points: list[Point] = []
    for matches in _matches(log, size, compiled):
        done = 0
        while done < len(matches):
            filled = (points[-1].count + points[-1].broken) if points else stride
            taken = matches[done : done + (stride - filled if filled < stride else stride)]
            done += len(taken)
            point = _point(taken, group)
            if point:
                points.append(points.pop().joined(point) if filled < stride else point)
            if len(points) > most:
                pairs = [first.joined(second) for first, second in zip(points[::2], points[1::2])]
                points, stride = pairs + points[2 * len(pairs) :], 2 * stride
    return tuple(points)


def _matches(log: IO[bytes], size: int, pattern: re.Pattern[str]) -> Iterator[list[re.Match[str]]]:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    text, start, ended = "", 0, False
    while not ended:
        data = log.read(min(_CHUNK, size))
        size -= len(data)
        ended = not data
        text += decoder.decode(data, ended).replace("\r", "\n")
        text = _COLOUR.sub("", text) if "\x1b" in text else text
        # An unfinished line waits for its end. Of an endless one, only what a match may span does.
        cut = len(text) if ended else max(text.rfind("\n") + 1, len(text) - _LONGEST_MATCH)
        matches = list(pattern.finditer(text, start))
        while matches and matches[-1].start() >= cut:
            matches.pop()
        yield matches
        resume = max(cut, start, matches[-1].end() if matches else 0)
        kept = max(resume - _NEAR, 0)
        text, start = text[kept:], resume - kept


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
        return float((text or "").replace(",", ""))
    except ValueError:
        return None


def _step(match: re.Match[str], group: int) -> float | None:
    """The pattern's own, else the nearest in the same line."""
    if "step" in match.re.groupindex:
        step = _number(match["step"])
        return step if step is not None and -_HUGE < step < _HUGE else None
    at = max(match.start(group), match.start())
    before = match.string[max(at - _NEAR, 0) : at].rpartition("\n")[2]
    after = match.string[at : at + _NEAR].partition("\n")[0]
    found = _STEP.findall(before)[-1:] or _STEP.findall(after)
    return float(found[0]) if found else None
