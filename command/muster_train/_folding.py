"""Lines that several ranks print become one. Pure."""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import dataclass, field


@dataclass
class Line:
    job: str
    """What tells these ranks from others with the same numbers: a fold, or the host of a trial."""
    writer: str
    """A launcher's name, or nothing for ranks."""
    text: str
    time: str = ""
    ranks: list[int] = field(default_factory=list)
    place: tuple[int, int] = (0, 0)


class Batch:
    """Keeps the order of arrival, and each rank's own order."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self._by_text: dict[tuple[str, str, int], Line] = {}
        self._counts: Counter[tuple[str, int, str]] = Counter()
        self._alone: dict[tuple[str, int], deque[Line]] = {}
        """A rank's lines since the last that it shares."""
        self._shared: dict[tuple[str, int], tuple[int, int]] = {}
        """The place of that one."""

    def add(self, line: Line) -> None:
        line.place = (len(self.lines), len(self.lines))
        if not line.ranks:
            self.lines.append(line)
            return
        rank = (line.job, line.ranks[0])
        self._counts[*rank, line.text] += 1
        key = (line.job, line.text, self._counts[*rank, line.text])
        same, alone = self._by_text.get(key), self._alone.setdefault(rank, deque())
        if same is None or same.place <= self._shared.get(rank, (-1, 0)):
            self._by_text[key] = line
            self.lines.append(line)
            alone.append(line)
            return
        if len(same.ranks) == 1:
            first = (line.job, same.ranks[0])
            while self._alone[first] and self._alone[first][0].place <= same.place:
                self._alone[first].popleft()
            self._shared[first] = max(self._shared.get(first, same.place), same.place)
        for earlier in alone:
            if earlier.place > same.place:
                earlier.place = (same.place[0], same.place[1] - 1)
        alone.clear()
        same.ranks += line.ranks
        self._shared[rank] = same.place

    def in_order(self) -> list[Line]:
        return sorted(self.lines, key=lambda line: line.place)
